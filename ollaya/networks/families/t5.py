"""T5 v1.1 (FLAN): the encoder, and the decoder's first step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.base import Family
from ollaya.networks.families.distances import distance_bias

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class T5(Family):
    """T5's encoder, and the first step of its decoder."""

    embedding_suffix = "shared.weight"

    num_decoder_layers: int
    relative_attention_num_buckets: int
    relative_attention_max_distance: int
    decoder_start_token_id: int = 0

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        return _encoder(net, self)

    def next_token_state(self, net: Layers) -> Value:
        return _first_step(net, self, self.encode(net).take(net.packing.slots))


def _encoder(net: Layers, arch: T5) -> Value:
    packing = net.packing
    heads = arch.num_attention_heads
    prefix = f"{arch.prefix}encoder"
    bias = distance_bias(
        net,
        f"{prefix}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
        arch.relative_attention_max_distance,
    )
    width = len(net.checkpoint[f"{prefix}.block.0.layer.0.SelfAttention.q.weight"])

    x = packing.embeddings
    for index in range(arch.num_hidden_layers):
        layer = f"{prefix}.block.{index}.layer"
        normed = net.rms_norm(x, f"{layer}.0.layer_norm", arch.norm_eps)
        q, k, v = (net.linear(normed, f"{layer}.0.SelfAttention.{part}") for part in "qkv")
        if index == 0:
            x, q, k, v = map(packing.per_token, (x, q, k, v))
        q, k, v = (packing.split_heads(part, heads, width) for part in (q, k, v))
        context = packing.merge_heads(packing.attend(q.dot_rows(k), v, bias), heads, width)
        x = x + net.linear(context, f"{layer}.0.SelfAttention.o", exact=net.is_fp16)
        x = _feed_forward(net, arch, f"{layer}.1", x)
    return net.rms_norm(x, f"{prefix}.final_layer_norm", arch.norm_eps)


def _first_step(net: Layers, arch: T5, encoded: Value) -> Value:
    prefix = f"{arch.prefix}decoder"
    start = net.graph.value(net.checkpoint.rows(arch.embedding, [arch.decoder_start_token_id]))
    x = start.op("Expand", net.graph.integers([encoded.size(0), 1]))
    for index in range(arch.num_decoder_layers):
        layer = f"{prefix}.block.{index}.layer"
        # A lone token attends only to itself, which leaves two projections: one matrix.
        v, o = (net.checkpoint[f"{layer}.0.SelfAttention.{part}.weight"] for part in "vo")
        normed = net.rms_norm(x, f"{layer}.0.layer_norm", arch.norm_eps)
        x = x + net.project(normed, o @ v, exact=net.is_fp16)
        normed = net.rms_norm(x, f"{layer}.1.layer_norm", arch.norm_eps)
        x = x + _cross_attention(net, arch, f"{layer}.1.EncDecAttention", normed, encoded)
        x = _feed_forward(net, arch, f"{layer}.2", x)
    return net.rms_norm(x, f"{prefix}.final_layer_norm", arch.norm_eps)


def _cross_attention(net: Layers, arch: T5, name: str, x: Value, encoded: Value) -> Value:
    """Return the decoder's attention to the encoded text.

    With one query a row, the key and value weights apply to it rather than to every token.
    """
    heads = arch.num_attention_heads
    k, v = (
        net.checkpoint[f"{name}.{part}.weight"].reshape(heads, -1, arch.hidden_size)
        for part in "kv"
    )
    # These shapes keep the order of each sum the same whatever the other rows are. int8 would
    # magnify any difference in rounding into an answer that depends on the other questions.
    q = net.linear(x, f"{name}.q").reshape(0, heads, 1, -1)
    scores = encoded.dot_rows((q @ k).reshape(0, heads, -1)).transpose(0, 2, 1)
    mixed = net.packing.attend(scores, encoded)
    context = (mixed.unsqueeze(2) @ v.transpose(0, 2, 1)).reshape(0, -1)
    return net.linear(context, f"{name}.o", exact=net.is_fp16)


def _feed_forward(net: Layers, arch: T5, name: str, x: Value) -> Value:
    normed = net.rms_norm(x, f"{name}.layer_norm", arch.norm_eps)
    hidden = net.linear(normed, f"{name}.DenseReluDense.wi_0").op("Gelu", approximate="tanh")
    hidden = hidden * net.linear(normed, f"{name}.DenseReluDense.wi_1")
    # What T5 adds to its residual stream passes float16's largest value.
    return x + net.linear(hidden, f"{name}.DenseReluDense.wo", exact=net.is_fp16)
