"""A sentence embedding as sentence-transformers' modules make it: pooling, then dense layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import Factory, field, frozen

from ollaya.networks.heads.base import Head
from ollaya.util.validation import Fault, only

if TYPE_CHECKING:
    from ollaya.networks.families.base import Family
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers

POOLINGS = ("cls", "max", "mean", "mean_sqrt_len_tokens")


@frozen(kw_only=True)
class Dense:
    """One of a sentence encoder's dense layers."""

    # Which of the checkpoint's files holds it.
    shard: int
    activation: str = field(metadata=only("Tanh", "Identity"))


@frozen(kw_only=True)
class SentenceEmbedding(Head):
    """Pooling, then any dense layers, scaled to length 1."""

    # Several are joined end to end.
    pooling: list[str]
    dense: list[Dense] = Factory(list)

    def __attrs_post_init__(self) -> None:
        if not self.pooling or not set(self.pooling) <= set(POOLINGS):
            raise Fault(f"its pooling is one or more of {', '.join(POOLINGS)}")

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        if self.pooling == ["cls"]:
            x = family.first_states(net)
        else:
            states = family.encode(net)
            x = net.graph.op("Concat", *(_pooled(net, states, m) for m in self.pooling), axis=1)
        for layer in self.dense:
            x = net.linear(x, f"{layer.shard}:linear", exact=True).op(layer.activation)
        return {"embedding": x / x.op("ReduceL2", [1])}


def _pooled(net: Layers, states: Value, mode: str) -> Value:
    packing = net.packing
    if mode == "cls":
        return states.take(packing.first.reshape(-1))
    if mode == "max":
        # A row's padding repeats its first token, which changes no maximum.
        return states.take(packing.slots).op("ReduceMax", [1], keepdims=0)
    mean = packing.mean(states)
    return mean if mode == "mean" else mean * packing.mask.sum(1).op("Sqrt")
