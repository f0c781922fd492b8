"""The heads that turn an image's patches into tokens for a language model."""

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


@frozen(kw_only=True)
class QwenMerger(Head):
    """Each run of `merge` squared patches becomes one embedding, all in one line."""

    merge: int

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        name = f"{family.prefix}merger"
        normed = net.norm(family.encode(net), f"{name}.norm", family.norm_eps)
        joined = normed.reshape(-1, self.merge**2 * family.hidden_size)
        hidden = net.linear(joined, f"{name}.linear_fc1", exact=True).op("Gelu")
        return {"embedding": net.linear(hidden, f"{name}.linear_fc2", exact=True).reshape(1, -1)}
