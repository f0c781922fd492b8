"""GLiClass's head: each label's marker is scored against the text, then calibrated."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import field, frozen

from ollaya.networks.heads.base import Head
from ollaya.util.validation import only

if TYPE_CHECKING:
    from ollaya.networks.families.base import Family
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers

_NORM_EPS = 1e-5
_UNUSED_MARKER = -10_000.0


@frozen(kw_only=True)
class GliClassHead(Head):
    """GLiClass's scorer and calibrator."""

    activation: str = field(metadata=only("gelu", "relu"))
    # The most by which its calibrator multiplies a score.
    beta_max: float

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        packing = net.packing
        states = family.encode(net)
        # Both are [rows, options, width].
        labels = self._projected(net, states.take(packing.markers), "classes")
        text = self._projected(net, states.take(packing.first), "text")
        text = text.op("Expand", labels.op("Shape"))
        scores = _mlp(net, text.op("Concat", labels, axis=2), "model.scorer.mlp", "024", "Relu")
        t = net.norm(text, "calibrator.text_norm", _NORM_EPS)
        v = net.norm(labels, "calibrator.label_norm", _NORM_EPS)
        statistics = _statistics(scores, packing.marker_mask.unsqueeze(2))
        features = t.op("Concat", v, t * v, (t - v).op("Abs"), *statistics, axis=2)
        fit = _mlp(net, features, "calibrator.mlp", "036", "Gelu")
        logits = fit.slice(2, 0, 1).op("Sigmoid") * self.beta_max * scores + fit.slice(2, 1)
        return {"logits": logits.op("Squeeze", [2])}

    def _projected(self, net: Layers, x: Value, side: str) -> Value:
        name = f"model.{side}_projector.linear_"
        hidden = net.linear(x, f"{name}1", exact=True).op(self.activation.capitalize())
        return net.linear(hidden, f"{name}2", exact=True)


def _mlp(net: Layers, x: Value, name: str, indexes: str, activation: str) -> Value:
    for index in indexes[:-1]:
        x = net.linear(x, f"{name}.{index}", exact=True).op(activation)
    return net.linear(x, f"{name}.{indexes[-1]}", exact=True)


def _statistics(scores: Value, mask: Value) -> list[Value]:
    """Return how each score stands among its row's, of which the padding is no part."""
    count = mask.sum(1)
    zeros = scores * 0.0
    highest = (scores * mask - (mask - 1.0) * _UNUSED_MARKER).op("ReduceMax", [1])
    entropy = scores.op("Softplus") - scores * scores.op("Sigmoid")
    return [
        scores,
        scores.op("Abs"),
        scores - highest,
        scores - (scores * mask).sum(1) / count,
        zeros + (entropy * mask).sum(1) / count,
        zeros + count.op("Log"),
    ]
