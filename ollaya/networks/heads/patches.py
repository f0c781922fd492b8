"""The head that turns an image's patches into tokens for a language model."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.heads.base import Head

if TYPE_CHECKING:
    from ollaya.networks.families.base import Family
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class MergedPatches(Head):
    """Each square of `merge` by `merge` patches becomes one embedding, all in one line."""

    merge: int
    projection: str

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        side = math.isqrt(net.max_length) // self.merge
        squares = family.encode(net).reshape(side, self.merge, side, -1).transpose(0, 2, 1, 3)
        tokens = net.linear(squares.reshape(side**2, -1), self.projection, exact=True)
        return {"embedding": tokens.reshape(1, -1)}
