"""DeBERTa-v3 with its sequence classifier.

A score is query·key + query·(position key) + key·(position query). The position terms depend
only on the weights, so they are computed here, once.
"""

import numpy as np
from numpy.typing import NDArray

from ollaya.networks.architecture import Deberta
from ollaya.networks.checkpoint import Floats
from ollaya.networks.families.bert import after_attention
from ollaya.networks.graph import Value
from ollaya.networks.layers import Layers
from ollaya.networks.packing import attend, heads_to_queries, queries_to_heads

_PARTS = "query", "key", "value"


def classifier(net: Layers, arch: Deberta, max_length: int) -> dict[str, Value]:
    packing, attention = net.packing, _Attention(net, arch, max_length)
    per_id = net.norm(packing.embeddings, f"{arch.prefix}embeddings.LayerNorm", arch.norm_eps)
    x = packing.per_token(per_id)
    *inner, last = (f"{arch.prefix}encoder.layer.{i}" for i in range(arch.num_hidden_layers))
    for index, layer in enumerate(inner):
        parts = (attention.project(layer, part, x if index else per_id) for part in _PARTS)
        q, k, v = parts if index else map(packing.per_token, parts)
        x = after_attention(net, arch, layer, x, attention.everywhere(layer, q, k, v))
    first = x.take(packing.first.reshape(-1))
    first = after_attention(net, arch, last, first, attention.at_first(last, x, first))
    pooled = net.linear(first, "pooler.dense", exact=True).op("Gelu")
    return {"scores": net.linear(pooled, "classifier", exact=True)}


def buckets(arch: Deberta, distances: NDArray[np.int64]) -> NDArray[np.int64]:
    """The row of the position table for each query-minus-key distance: exact near, log far."""
    half = arch.position_buckets // 2
    far = np.maximum(np.abs(distances), half).astype(np.float32)
    span = np.log(np.float32((arch.max_relative_positions - 1) / half))
    logarithmic = np.ceil(np.log(far / half) / span * (half - 1)).astype(np.int64) + half
    signed = np.where(np.abs(distances) <= half, distances, np.sign(distances) * logarithmic)
    return np.asarray(signed + arch.position_buckets).clip(0, 2 * arch.position_buckets - 1)


class _Attention:
    def __init__(self, net: Layers, arch: Deberta, max_length: int) -> None:
        self._net, self._packing = net, net.packing
        self._heads, self._width = arch.num_attention_heads, arch.hidden_size
        self._scale = (3 * self._width / self._heads) ** -0.5
        table = net.checkpoint[f"{arch.prefix}encoder.rel_embeddings.weight"]
        gain, offset = net.weights(f"{arch.prefix}encoder.LayerNorm")
        table = table - table.mean(axis=1, keepdims=True)
        table = table / np.sqrt(table.var(axis=1, keepdims=True) + arch.norm_eps) * gain
        self._table = table if offset is None else table + offset

        length, distances = self._packing.length, np.arange(-max_length, max_length)
        start, stop = length * -1 + max_length, length + max_length
        # For distances -length ... length - 1, seen from the key and from the query.
        self._ascending = net.graph.value(buckets(arch, distances)).slice(0, start, stop)
        self._descending = net.graph.value(buckets(arch, -distances)).slice(0, start, stop)
        self._by_distance = net.graph.integers([self._heads, -1, length, length * 2])
        self._shifted = net.graph.integers([0, 0, length, -1])

    def project(self, layer: str, part: str, x: Value) -> Value:
        return self._net.project(x, *self._weights(layer, part))

    def everywhere(self, layer: str, q: Value, k: Value, v: Value) -> Value:
        q, k, v = map(self._per_head, (q, k, v))
        to_positions = self._skewed(q, self._positions(layer, "key", self._descending))
        from_positions = self._skewed(k, self._positions(layer, "query", self._ascending))
        scores = q.dot_rows(k, self._scale) + to_positions + from_positions.transpose(0, 1, 3, 2)
        context = attend(scores, self._packing.key_bias, v)
        return self._packing.merge_heads(context, self._heads, self._width)

    def at_first(self, layer: str, x: Value, first: Value) -> Value:
        """The last layer, where only the first token's result is read."""
        q = self.project(layer, "query", first)
        q = queries_to_heads(q, first.size(0), self._heads, self._width)
        k, v = (self._per_head(self.project(layer, part, x)) for part in ("key", "value"))
        rows = self._descending.slice(0, self._packing.length)
        position_keys, position_queries = (
            self._positions(layer, part, rows).unsqueeze(1) for part in ("key", "query")
        )
        scores = q.dot_rows(k + position_keys) + (k * position_queries).sum(3).reshape(0, 0, 1, -1)
        scores = scores * self._scale
        return heads_to_queries(attend(scores, self._packing.key_bias, v), self._width)

    def _weights(self, layer: str, part: str) -> tuple[Floats, Floats | None]:
        return self._net.weights(f"{layer}.attention.self.{part}_proj")

    def _per_head(self, tokens: Value) -> Value:
        return self._packing.split_heads(tokens, self._heads, self._width)

    def _positions(self, layer: str, part: str, rows: Value) -> Value:
        """[heads, rows, width / heads] of the projected position table."""
        weight, bias = self._weights(layer, part)
        table = self._table @ weight.T + (0 if bias is None else bias)
        # Stored by distance, so that short rows never page the far ones in.
        by_head = self._net.graph.value(table.reshape(len(table) * self._heads, -1))
        return by_head.take(rows * self._heads + np.arange(self._heads)[:, None])

    def _skewed(self, tokens: Value, positions: Value) -> Value:
        """[..., i, j] = tokens[i]·positions[j - i + length].

        Read as lines one shorter, line i of the full product starts i places further left. That
        is two block copies, at half the cost of gathering each element.
        """
        flat = tokens.reshape(self._heads, -1, self._width // self._heads)
        flat = flat.dot_rows(positions, self._scale)
        by_distance = flat.op("Reshape", self._by_distance)
        shifted = by_distance.reshape(0, 0, -1).slice(2, self._packing.length)
        return shifted.op("Reshape", self._shifted).slice(3, 0, self._packing.length)
