"""DINOv2."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.vit import VisionTransformer

if TYPE_CHECKING:
    from ollaya.networks.checkpoint import Floats
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class Dinov2(VisionTransformer):
    """DINOv2's vision transformer."""

    embedding_suffix = "embeddings.patch_embeddings.projection.weight"
    layer_name = "encoder.layer"
    norms = ("norm1", "norm2")
    attention = (
        "attention.attention.query",
        "attention.attention.key",
        "attention.attention.value",
        "attention.output.dense",
    )
    scales = ("layer_scale1.lambda1", "layer_scale2.lambda1")
    final_norm = "layernorm"

    def with_positions(self, net: Layers, patches: Value) -> Value:
        import numpy as np

        (table,) = net.checkpoint[f"{self.prefix}embeddings.position_embeddings"]
        learnt = math.isqrt(len(table) - 1)
        wanted = math.isqrt(net.max_length)
        taps = _bicubic(learnt, wanted)
        grid = table[1:].reshape(learnt, learnt, -1)
        position_table = np.einsum("ya,xb,abw->yxw", taps, taps, grid, optimize=True)
        first = net.checkpoint[f"{self.prefix}embeddings.cls_token"][0] + table[0]
        return net.graph.op(
            "Concat", first, patches + position_table.reshape(wanted**2, -1), axis=0
        )


def _bicubic(before: int, after: int) -> Floats:
    """Return [after, before]: the weights with which PyTorch resizes the table of positions."""
    import numpy as np

    weights = np.zeros((after, before), np.float32)
    for index in range(after):
        centre = (index + 0.5) * before / after - 0.5
        for tap in range(math.floor(centre) - 1, math.floor(centre) + 3):
            d = abs(tap - centre)
            share = (1.25 * d - 2.25) * d * d + 1 if d <= 1 else -0.75 * (d - 1) * (d - 2) ** 2
            weights[index, min(max(tap, 0), before - 1)] += share
    return weights
