"""The learnt attention bias by distance between tokens, which T5 and MPNet share."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


def buckets(distances: NDArray[np.int64], count: int, farthest: int) -> NDArray[np.int64]:
    """Return the row of the bias table for each key-minus-query distance: exact near, log far."""
    import numpy as np

    side = count // 2
    exact = side // 2
    apart = np.abs(distances)
    span = np.float32(np.log(farthest / exact))
    far = np.log(np.maximum(apart, exact).astype(np.float32) / exact) / span * (side - exact)
    bucket = np.where(apart < exact, apart, np.minimum(exact + far.astype(np.int64), side - 1))
    return bucket + np.where(distances > 0, side, 0)


def distance_bias(net: Layers, table_name: str, farthest: int) -> Value:
    """Return the bias as [heads, rows, length, length], with the padding hidden too."""
    import numpy as np

    packing = net.packing
    longest = net.max_length
    table = net.checkpoint[table_name]
    rows = buckets(np.arange(-longest, longest), len(table), farthest)
    by_distance = net.graph.value(table[rows].T)
    return by_distance.take(packing.distances + longest, axis=1).unsqueeze(1) + packing.key_bias
