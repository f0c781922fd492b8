"""BERT, as the sentence encoder of taught models."""

from ollaya.networks.architecture import Bert
from ollaya.networks.graph import Value
from ollaya.networks.layers import Layers
from ollaya.networks.packing import attend


def mean_embedding(net: Layers, arch: Bert) -> dict[str, Value]:
    packing, heads, width = net.packing, arch.num_attention_heads, arch.hidden_size
    prefix = f"{arch.prefix}embeddings"
    places = net.checkpoint[f"{prefix}.position_embeddings.weight"]
    places = places + net.checkpoint[f"{prefix}.token_type_embeddings.weight"][0]
    x = packing.per_token(packing.embeddings) + net.graph.value(places).take(packing.positions)
    x = net.norm(x, f"{prefix}.LayerNorm", arch.norm_eps)
    for index in range(arch.num_hidden_layers):
        layer = f"{arch.prefix}encoder.layer.{index}"
        q, k, v = (
            packing.split_heads(net.linear(x, f"{layer}.attention.self.{part}"), heads, width)
            for part in ("query", "key", "value")
        )
        scores = q.dot_rows(k, (width / heads) ** -0.5)
        context = packing.merge_heads(attend(scores, packing.key_bias, v), heads, width)
        x = after_attention(net, arch, layer, x, context)
    mean = packing.mean(x)
    return {"embedding": mean / mean.op("ReduceL2", [1])}


def after_attention(net: Layers, arch: Bert, layer: str, x: Value, context: Value) -> Value:
    """The rest of a post-norm layer, which DeBERTa shares."""
    x = x + net.linear(context, f"{layer}.attention.output.dense")
    x = net.norm(x, f"{layer}.attention.output.LayerNorm", arch.norm_eps)
    hidden = net.linear(x, f"{layer}.intermediate.dense").op("Gelu")
    x = x + net.linear(hidden, f"{layer}.output.dense")
    return net.norm(x, f"{layer}.output.LayerNorm", arch.norm_eps)
