"""Laya's head: two transformer layers, a scorer at each option's marker, and the act head."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import field, frozen

from ollaya.networks.heads.base import Head
from ollaya.util.validation import only

if TYPE_CHECKING:
    from ollaya.networks.families.base import Family
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers

_UNUSED_MARKER = -10_000.0


@frozen(kw_only=True)
class LayaHead(Head):
    """Laya's layers, scorer and act head."""

    type_embeddings: str = "type_emb.weight"
    layers_prefix: str = "head.layers."
    layers: int
    num_heads: int
    activation: str = field(default="relu", metadata=only("relu"))
    norm_first: bool = field(default=True, metadata=only(True))
    layer_norm_eps: float = 1e-5
    scorer_prefix: str = "scorer."
    scorer_norm_eps: float = 1e-5
    act_prefix: str = "act_head."

    def build(self, net: Layers, family: Family) -> dict[str, Value]:
        packing = net.packing
        width = family.hidden_size
        types = net.graph.value(net.checkpoint[self.type_embeddings])
        x = family.encode(net)
        x = x + types.take(packing.kinds.take(packing.row_of_token))

        read = packing.first.op("Concat", packing.markers, axis=1).reshape(-1)
        for index in range(self.layers):
            is_last = index == self.layers - 1
            x = _layer(
                net, self, f"{self.layers_prefix}{index}", width, x, read if is_last else None
            )
        x = (x if self.layers else x.take(read)).reshape(packing.slots.size(0), -1, width)

        scorer = self.scorer_prefix
        hidden = net.norm(x.slice(1, 1).reshape(-1, width), f"{scorer}0", self.scorer_norm_eps)
        hidden = net.linear(hidden, f"{scorer}1", exact=True).op("Gelu")
        logits = net.linear(hidden, f"{scorer}3", exact=True).op(
            "Reshape", packing.markers.op("Shape")
        )
        logits = logits * packing.marker_mask - (packing.marker_mask - 1.0) * _UNUSED_MARKER
        return {"logits": logits, "act_logits": _act(net, self, x.take(0, axis=1), logits)}


def _layer(
    net: Layers, head: LayaHead, name: str, width: int, x: Value, read: Value | None
) -> Value:
    """Apply PyTorch's pre-norm encoder layer, to every token or only to those that are `read`."""
    packing = net.packing
    heads = head.num_heads
    scale = (width / head.num_heads) ** -0.5
    normed = net.norm(x, f"{name}.norm1", head.layer_norm_eps)
    q, k, v = net.project_parts(
        [normed.take(read) if read else normed, normed, normed],
        net.checkpoint[f"{name}.self_attn.in_proj_weight"],
        net.checkpoint[f"{name}.self_attn.in_proj_bias"],
    )
    k, v = (packing.split_heads(part, heads, width) for part in (k, v))
    if read:
        q = packing.queries_to_heads(q, packing.slots.size(0), heads, width)
        x = x.take(read)
        context = packing.heads_to_queries(packing.attend(q.dot_rows(k, scale), v), width)
    else:
        q = packing.split_heads(q, heads, width)
        context = packing.merge_heads(packing.attend(q.dot_rows(k, scale), v), heads, width)
    x = x + net.linear(context, f"{name}.self_attn.out_proj")
    hidden = net.linear(net.norm(x, f"{name}.norm2", head.layer_norm_eps), f"{name}.linear1")
    return x + net.linear(hidden.op("Relu"), f"{name}.linear2")


def _act(net: Layers, head: LayaHead, first: Value, logits: Value) -> Value:
    p = logits.op("Softmax")
    count = net.packing.marker_mask.sum(1)
    top_two = net.graph.largest(p, 2)
    best = top_two.slice(1, 0, 1)
    entropy = (p * p.op("Max", 1e-9).op("Log")).sum(1).op("Neg") / count.op("Log")
    features = first.op("Concat", best, best - top_two.slice(1, 1), entropy, count / 255.0, axis=1)
    hidden = net.linear(features, f"{head.act_prefix}0", exact=True).op("Gelu")
    return net.linear(hidden, f"{head.act_prefix}2", exact=True)
