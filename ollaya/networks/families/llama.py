"""Llama-style decoders: causal attention with shared keys, rotary positions and a gated MLP."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.base import Family

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class Llama(Family):
    """A Llama-style decoder."""

    embedding_suffix = "embed_tokens.weight"
    revision = 2

    num_key_value_heads: int
    rope_theta: float
    tie_word_embeddings: bool = False

    @property
    def output_embedding(self) -> str:
        return self.embedding if self.tie_word_embeddings else "lm_head.weight"

    @property
    def is_causal(self) -> bool:
        return True

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        return self._encode(net, None)

    def next_token_state(self, net: Layers) -> Value:
        return self._encode(net, net.packing.last)

    def _encode(self, net: Layers, wanted: Value | None) -> Value:
        """Return the final states of the `wanted` tokens, or of all."""
        packing = net.packing
        heads = self.num_attention_heads
        width = self.hidden_size
        head_width = width // heads
        shared = self.num_key_value_heads
        net.past.declare_keys(self.num_hidden_layers, shared, head_width)
        angles = packing.rotary_angles(head_width, self.rope_theta, net.max_length, net.past.length)
        x = packing.per_token(packing.embeddings)
        for index in range(self.num_hidden_layers):
            layer = f"{self.prefix}layers.{index}"
            normed = net.rms_norm(x, f"{layer}.input_layernorm", self.norm_eps)
            q, k, v = (net.linear(normed, f"{layer}.self_attn.{part}_proj") for part in "qkv")
            q, k = (
                part.unsqueeze(0).op("RotaryEmbedding", [0], *angles, num_heads=count)
                for part, count in ((q, heads), (k, shared))
            )
            # Each head of keys serves a group of the queries' heads, along a new second axis.
            q = packing.split_heads(q, heads, width).unsqueeze(1).reshape(shared, -1, 0, 0, 0)
            k, v = (
                net.past.joined(packing.split_heads(part, shared, shared * head_width)).unsqueeze(1)
                for part in (k, v)
            )
            attended = packing.attend(q.dot_rows(k, head_width**-0.5), v, net.past.causal_bias)
            context = packing.merge_heads(attended, heads, width)
            if wanted and index == self.num_hidden_layers - 1:
                x = x.take(wanted)
                context = context.take(wanted)
            x = x + net.linear(context, f"{layer}.self_attn.o_proj")
            normed = net.rms_norm(x, f"{layer}.post_attention_layernorm", self.norm_eps)
            gate, up = (net.linear(normed, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
            x = x + net.linear(gate * gate.op("Sigmoid") * up, f"{layer}.mlp.down_proj")
        return net.rms_norm(x, f"{self.prefix}norm", self.norm_eps)
