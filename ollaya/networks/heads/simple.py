"""The heads that are one step from a family's states."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import field, frozen

from ollaya.networks.heads.base import Head
from ollaya.util.validation import only

if TYPE_CHECKING:
    from ollaya.networks.families.base import Family
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class Classifier(Head):
    """One score for each class."""

    pooling: str = field(default="mean", metadata=only("mean", "cls"))

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        pooled = family.pool_for_classifier(net, self.pooling)
        return {"scores": net.linear(pooled, family.classifier_layer, exact=True)}


@frozen(kw_only=True)
class MeanEmbedding(Head):
    """The mean of the tokens' states, scaled to length 1."""

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        mean = net.packing.mean(family.encode(net))
        return {"embedding": mean / mean.op("ReduceL2", [1])}


@frozen(kw_only=True)
class FirstEmbedding(Head):
    """The first token's state, scaled to length 1."""

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        first = family.first_states(net)
        return {"embedding": first / first.op("ReduceL2", [1])}


@frozen(kw_only=True)
class LabelLogits(Head):
    """The logits of these tokens, as the first that the network would write."""

    token_ids: list[int]

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        x = family.next_token_state(net)
        labels = net.checkpoint.rows(family.output_embedding, self.token_ids)
        return {"label_logits": net.project(x, labels, exact=True)}


@frozen(kw_only=True)
class Readout(Head):
    """A matrix of its own, times the state from which the network would write its first token."""

    tensor: str

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        x = family.next_token_state(net)
        return {"logits": net.project(x, net.checkpoint[self.tensor], exact=True)}
