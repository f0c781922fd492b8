"""Qwen3.5's text network: layers of the gated delta rule, with gated attention between them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import field, frozen

from ollaya.networks.families.base import Family
from ollaya.util import limits
from ollaya.util.validation import only, wire

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers

# What a delta-rule layer carries: its convolution's last inputs, and its recurrent memory.
_INPUTS = "inputs"
_MEMORY = "memory"
_UNIT_LENGTH_EPS = 1e-6


@frozen(kw_only=True)
class Qwen35(Family):
    """Qwen3.5's text network. The names of a layer's tensors say which kind it is."""

    embedding_suffix = "embed_tokens.weight"
    oldest_runtime = (1, 25, 1)
    shares_checkpoint = True

    norm_eps: float = field(metadata=wire(name="rms_norm_eps"))
    num_key_value_heads: int
    head_dim: int
    partial_rotary_factor: float
    rope_theta: float
    linear_num_key_heads: int
    linear_num_value_heads: int
    linear_key_head_dim: int
    linear_value_head_dim: int
    linear_conv_kernel_dim: int
    hidden_act: str = field(default="silu", metadata=only("silu"))
    attn_output_gate: bool = field(default=True, metadata=only(True))
    tie_word_embeddings: bool = True
    # Each token attends to its whole row. The delta rule stays causal.
    bidirectional: bool = False

    @property
    def is_causal(self) -> bool:
        return not self.bidirectional

    @property
    def output_embedding(self) -> str:
        return self.embedding if self.tie_word_embeddings else "lm_head.weight"

    @property
    def derived_bytes(self) -> int:
        # The recurrent states and their copies, and the keys of a few thousand tokens.
        return 100_000 * self.hidden_size

    def most_scores(self, context_length: int) -> int:
        return context_length * (limits.PREFIX_PIECE_TOKENS if self.is_causal else context_length)

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        return self._encode(net, None)

    def next_token_state(self, net: Layers) -> Value:
        return self._encode(net, net.packing.last)

    @property
    def _key_width(self) -> int:
        return self.linear_num_key_heads * self.linear_key_head_dim

    @property
    def _value_width(self) -> int:
        return self.linear_num_value_heads * self.linear_value_head_dim

    def _encode(self, net: Layers, wanted: Value | None) -> Value:
        """Return the final states of the `wanted` tokens, or of all."""
        layers = [f"{self.prefix}layers.{index}" for index in range(self.num_hidden_layers)]
        attending = [name for name in layers if f"{name}.self_attn.q_proj.weight" in net.checkpoint]
        if f"{self.prefix}layers.{len(layers)}.input_layernorm.weight" in net.checkpoint:
            raise ValueError(f"the weights have more than {len(layers)} layers")
        if self.is_causal:
            self._declare_past(net, len(attending), len(layers) - len(attending))
        angles = self._angles(net)
        x = net.packing.per_token(net.packing.embeddings)
        for layer in layers:
            normed = self._norm(net, x, f"{layer}.input_layernorm")
            if layer in attending:
                mixed = self._attention(net, normed, f"{layer}.self_attn", angles)
                projection = f"{layer}.self_attn.o_proj"
            else:
                mixed = self._delta_rule(net, normed, f"{layer}.linear_attn")
                projection = f"{layer}.linear_attn.out_proj"
            if wanted and layer == layers[-1]:
                x = x.take(wanted)
                mixed = mixed.take(wanted)
            x = x + net.linear(mixed, projection)
            normed = self._norm(net, x, f"{layer}.post_attention_layernorm")
            gate, up = (net.linear(normed, f"{layer}.mlp.{part}_proj") for part in ("gate", "up"))
            x = x + net.linear(gate.silu() * up, f"{layer}.mlp.down_proj")
        return self._norm(net, x, f"{self.prefix}norm")

    def _norm(self, net: Layers, x: Value, name: str) -> Value:
        weight = 1 + net.checkpoint[f"{name}.weight"]
        return x.op("SimplifiedLayerNormalization", weight, epsilon=self.norm_eps)

    def _declare_past(self, net: Layers, attending: int, recurrent: int) -> None:
        channels = 2 * self._key_width + self._value_width
        memory = self.linear_num_value_heads, self.linear_key_head_dim, self.linear_value_head_dim
        net.past.declare_keys(attending, self.num_key_value_heads, self.head_dim)
        net.past.declare(_INPUTS, recurrent, channels, self.linear_conv_kernel_dim - 1)
        net.past.declare(_MEMORY, recurrent, *memory)

    def _angles(self, net: Layers) -> list[Value]:
        """Return each token's cosines and sines. A table of them would limit a row's length."""
        import numpy as np

        rotated = int(self.head_dim * self.partial_rotary_factor)
        exponents = np.arange(0, rotated, 2, dtype=np.float32) / rotated
        if self.is_causal:
            # The frequencies take their position from each of the three axes in turn.
            positions = net.past.coordinates.take(np.arange(len(exponents)) % 3, axis=1)
        else:
            positions = net.packing.positions.cast(np.float32).unsqueeze(1)
        angles = positions * (1 / np.float32(self.rope_theta) ** exponents)
        return [angles.op("Cos"), angles.op("Sin")]

    def _attention(self, net: Layers, x: Value, name: str, angles: list[Value]) -> Value:
        packing = net.packing
        heads = self.num_attention_heads
        width = self.head_dim
        shared = self.num_key_value_heads

        def rotated(part: Value, norm: str, count: int) -> Value:
            normed = self._norm(net, part.reshape(-1, width), f"{name}.{norm}")
            return normed.reshape(1, -1, count * width).op(
                "RotaryEmbedding",
                [0],
                *angles,
                num_heads=count,
                rotary_embedding_dim=int(width * self.partial_rotary_factor),
            )

        # Each head has its query's lines, then its gate's.
        fused = net.checkpoint[f"{name}.q_proj.weight"].reshape(heads, 2, width, -1)
        q, gate = (net.project(x, fused[:, half].reshape(heads * width, -1)) for half in (0, 1))
        q = packing.split_heads(rotated(q, "q_norm", heads), heads, heads * width)
        k = rotated(net.linear(x, f"{name}.k_proj"), "k_norm", shared)
        v = net.linear(x, f"{name}.v_proj")
        k, v = (packing.split_heads(part, shared, shared * width) for part in (k, v))
        bias = None
        if self.is_causal:
            k = net.past.joined(k)
            v = net.past.joined(v)
            bias = net.past.causal_bias
        # A head at a time, as the scores of a long row are its largest tensor.
        attended = []
        for group in range(shared):
            keys, values = (part.slice(0, group, group + 1) for part in (k, v))
            for head in range(group * heads // shared, (group + 1) * heads // shared):
                scores = q.slice(0, head, head + 1).dot_rows(keys, width**-0.5)
                attended.append(packing.attend(scores, values, bias))
        context = net.graph.op("Concat", *attended, axis=0)
        return packing.merge_heads(context, heads, heads * width) * gate.op("Sigmoid")

    def _delta_rule(self, net: Layers, x: Value, name: str) -> Value:
        import numpy as np

        packing = net.packing
        stored = net.checkpoint
        mixed = packing.to_grid(net.linear(x, f"{name}.in_proj_qkv")).transpose(0, 2, 1)
        mixed, last_inputs = net.graph.op_with_two_outputs(
            "CausalConvWithState",
            mixed,
            stored[f"{name}.conv1d.weight"],
            None,
            net.past.for_each_row(_INPUTS, 2) if self.is_causal else None,
            activation="silu",
        )
        mixed = mixed.transpose(0, 2, 1)
        keys = self._key_width
        steps = net.linear(x, f"{name}.in_proj_a", exact=True) + stored[f"{name}.dt_bias"]
        decay = steps.op("Softplus") * -np.exp(stored[f"{name}.A_log"])
        strength = net.linear(x, f"{name}.in_proj_b", exact=True).op("Sigmoid")
        read, memory = net.graph.op_with_two_outputs(
            "LinearAttention",
            self._unit_heads(mixed.slice(2, 0, keys)),
            self._unit_heads(mixed.slice(2, keys, 2 * keys)),
            mixed.slice(2, 2 * keys),
            net.past.for_each_row(_MEMORY, 3) if self.is_causal else None,
            packing.to_grid(decay),
            packing.to_grid(strength),
            update_rule="gated_delta",
            q_num_heads=self.linear_num_key_heads,
            kv_num_heads=self.linear_num_value_heads,
            scale=self.linear_key_head_dim**-0.5,
        )
        if self.is_causal:
            net.past.keep(_INPUTS, last_inputs)
            net.past.keep(_MEMORY, memory)
        by_head = packing.from_grid(read, self._value_width).reshape(-1, self.linear_value_head_dim)
        # Unlike the others, this norm adds no 1 to its weight.
        normed = net.rms_norm(by_head, f"{name}.norm", self.norm_eps)
        return normed.reshape(-1, self._value_width) * net.linear(x, f"{name}.in_proj_z").silu()

    def _unit_heads(self, padded: Value) -> Value:
        """Return each head at length 1, which is an RMS norm with a constant weight."""
        width = self.linear_key_head_dim
        normed = padded.reshape(0, 0, -1, width).op(
            "SimplifiedLayerNormalization", [width**-0.5] * width, epsilon=_UNIT_LENGTH_EPS / width
        )
        return normed.reshape(0, 0, -1)
