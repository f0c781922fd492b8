"""The ModernBERT encoder and its sequence classifier."""

import numpy as np

from ollaya.networks.architecture import Classifier, ModernBert
from ollaya.networks.graph import Value
from ollaya.networks.layers import Layers
from ollaya.networks.packing import MASKED, attend


def classifier(
    net: Layers, arch: ModernBert, head: Classifier, max_length: int
) -> dict[str, Value]:
    x = encoder(net, arch, max_length)
    pooled = (
        net.packing.mean(x) if head.pooling == "mean" else x.take(net.packing.first.reshape(-1))
    )
    pooled = net.linear(pooled, "head.dense", exact=True).op("Gelu")
    pooled = net.norm(pooled, "head.norm", arch.norm_eps)
    return {"scores": net.linear(pooled, "classifier", exact=True)}


def encoder(net: Layers, arch: ModernBert, max_length: int) -> Value:
    packing, heads, width = net.packing, arch.num_attention_heads, arch.hidden_size
    too_far = packing.distances.op("Abs").op("Greater", arch.local_attention // 2)
    biases = {
        "full_attention": packing.key_bias,
        "sliding_attention": packing.key_bias + too_far.cast(np.float32) * MASKED,
    }
    angles = {
        kind: _angles(net, arch, kind, max_length) for kind in dict.fromkeys(arch.layer_types)
    }

    x = net.norm(packing.embeddings, f"{arch.prefix}embeddings.norm", arch.norm_eps)
    for index, kind in enumerate(arch.layer_types):
        layer = f"{arch.prefix}layers.{index}"
        normed = net.norm(x, f"{layer}.attn_norm", arch.norm_eps) if index else x
        q, k, v = net.project_parts([normed] * 3, *net.weights(f"{layer}.attn.Wqkv"))
        if index == 0:
            x, q, k, v = map(packing.per_token, (x, q, k, v))
        q, k = (
            part.unsqueeze(0).op("RotaryEmbedding", [0], *angles[kind], num_heads=heads)
            for part in (q, k)
        )
        q, k, v = (packing.split_heads(part, heads, width) for part in (q, k, v))
        scores = q.dot_rows(k, (width / heads) ** -0.5)
        context = packing.merge_heads(attend(scores, biases[kind], v), heads, width)
        x = x + net.linear(context, f"{layer}.attn.Wo")

        normed = net.norm(x, f"{layer}.mlp_norm", arch.norm_eps)
        hidden, gate = net.project_parts([normed] * 2, *net.weights(f"{layer}.mlp.Wi"))
        x = x + net.linear(hidden.op("Gelu") * gate, f"{layer}.mlp.Wo")
    return net.norm(x, f"{arch.prefix}final_norm", arch.norm_eps)


def _angles(net: Layers, arch: ModernBert, kind: str, max_length: int) -> list[Value]:
    """Each token's cosines and sines. The packed tokens then rotate as one long sequence."""
    head_width = arch.hidden_size // arch.num_attention_heads
    exponents = np.arange(0, head_width, 2, dtype=np.float32) / head_width
    frequencies = 1 / np.float32(arch.rope_theta[kind]) ** exponents
    angles = np.arange(max_length, dtype=np.float32)[:, None] * frequencies
    return [net.graph.value(wave(angles)).take(net.packing.positions) for wave in (np.cos, np.sin)]
