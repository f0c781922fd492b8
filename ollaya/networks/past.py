"""What a causal graph carries from one run to the next, so that a prefix is computed once.

Each kind of state is an input `past_<kind>` and an output `next_<kind>`, with a part for each
layer. The inputs hold what came before every row, and the outputs are of the first row.
"""

from functools import cached_property

import numpy as np

from ollaya.networks import KEYS
from ollaya.networks.graph import Graph, Value
from ollaya.networks.packing import Packing


class Past:
    """A causal graph's carried state. A family declares each kind before it uses it."""

    def __init__(self, graph: Graph, packing: Packing) -> None:
        self._graph = graph
        self._packing = packing
        self._before: dict[str, Value] = {}
        self._after: dict[str, list[Value]] = {}

    def declare(self, kind: str, *shape: int | str) -> None:
        self._before[kind] = self._graph.input(f"past_{kind}", np.float32, *shape)
        self._after[kind] = []

    def declare_keys(self, layers: int, heads: int, head_width: int) -> None:
        self.declare(KEYS, 2 * layers, heads, "past_tokens", head_width)

    @property
    def outputs(self) -> dict[str, Value]:
        return {
            f"next_{kind}": self._graph.op("Concat", *parts, axis=0)
            for kind, parts in self._after.items()
        }

    @cached_property
    def length(self) -> Value:
        """[1]: how many tokens came before."""
        return self._before[KEYS].size(2)

    @cached_property
    def coordinates(self) -> Value:
        """[tokens, 3]: each token's time, line and column, which differ only within an image."""
        return self._graph.input("coordinates", np.float32, "tokens", 3)

    @cached_property
    def causal_bias(self) -> Value:
        """A bias that hides the padding and later tokens, and none of the past."""
        within_rows = self._packing.hiding(self._packing.distances.op("Greater", 0))
        return within_rows.op("Pad", self._graph.integers([0, 0, self.length, 0, 0, 0]))

    def joined(self, part: Value) -> Value:
        """Return [heads, rows, length, width] keys or values, after those of the past."""
        earlier = self._next_part(KEYS).unsqueeze(1)
        self._after[KEYS].append(part.take(0, axis=1).slice(1, 0, self._saved).unsqueeze(0))
        for_each_row = earlier.op("Expand", self._graph.integers([1, self._rows, 1, 1]))
        return for_each_row.op("Concat", part, axis=2)

    def for_each_row(self, kind: str, axes: int) -> Value:
        """Return the next layer's state, which has that many axes, repeated along a new first."""
        return self._next_part(kind).op("Expand", self._graph.integers([self._rows, *[1] * axes]))

    def keep(self, kind: str, by_row: Value) -> None:
        """Keep the first row's state after its last place, so that row must have no padding."""
        self._after[kind].append(by_row.slice(0, 0, 1))

    def _next_part(self, kind: str) -> Value:
        return self._before[kind].take(len(self._after[kind]))

    @cached_property
    def _rows(self) -> Value:
        return self._packing.slots.size(0)

    @cached_property
    def _saved(self) -> Value:
        """[1]: how many tokens of the first row are kept."""
        return self._graph.input("saved_tokens", np.int64, 1)
