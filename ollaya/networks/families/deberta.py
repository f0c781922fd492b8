"""DeBERTa-v3.

A score is query·key + query·(position key) + key·(position query). The position terms depend
only on the weights, so they are computed here, once.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.base import require
from ollaya.networks.families.bert import PostNorm
from ollaya.util.jsontext import JsonObject

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from ollaya.networks.checkpoint import Floats
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers

_PARTS = "query", "key", "value"
# transformers' defaults for these are those of v2, which v3 checkpoints all override.
_V2_DEFAULTS = {
    "relative_attention": False,
    "share_att_key": False,
    "position_biased_input": True,
    "norm_rel_ebd": "none",
}


@frozen(kw_only=True)
class Deberta(PostNorm):
    """DeBERTa-v3's encoder."""

    revision = 2
    has_middle_mean = True
    importable = {
        "DebertaV2Model": "mean-embedding",
        "DebertaV2ForSequenceClassification": "sequence-classification",
    }

    position_buckets: int
    max_relative_positions: int

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        given = config.get("pos_att_type") or []
        terms = sorted(given.split("|") if isinstance(given, str) else given)
        require(
            {**_V2_DEFAULTS, **config, "pos_att_type": terms},
            relative_attention=True,
            share_att_key=True,
            position_biased_input=False,
            norm_rel_ebd="layer_norm",
            pos_att_type=["c2p", "p2c"],
            hidden_act="gelu",
            pooler_hidden_act="gelu",
            type_vocab_size=0,
            conv_kernel_size=0,
            embedding_size=config["hidden_size"],
        )
        farthest = config.get("max_relative_positions", -1)
        return super().read_config(config) | {
            "position_buckets": config["position_buckets"],
            "max_relative_positions": farthest
            if farthest > 0
            else config["max_position_embeddings"],
        }

    @property
    def derived_bytes(self) -> int:
        # Each layer has a key and a query, in float32, for every bucket in both directions.
        return self.num_hidden_layers * 2 * (2 * self.position_buckets) * self.hidden_size * 4

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        return self._layers(net, _Attention(net, self), self.num_hidden_layers)[-1]

    def pool_for_classifier(self, net: Layers, pooling: str) -> Value:
        """Return the pooled first token. The last layer computes no other."""
        attention = _Attention(net, self)
        last = self.num_hidden_layers - 1
        states = self._layers(net, attention, last)
        net.side_outputs["middle_mean"] = net.packing.mean(states[2 * len(states) // 3])
        x = states[-1]
        layer = f"{self.prefix}encoder.layer.{last}"
        first = x.take(net.packing.first.reshape(-1))
        first = self.after_attention(net, layer, first, attention.at_first(layer, x, first))
        return net.linear(first, "pooler.dense", exact=True).op("Gelu")

    def _layers(self, net: Layers, attention: _Attention, count: int) -> list[Value]:
        """Return the tokens' states before the first layer, and after each."""
        packing = net.packing
        per_id = net.norm(packing.embeddings, f"{self.prefix}embeddings.LayerNorm", self.norm_eps)
        states = [packing.per_token(per_id)]
        for index in range(count):
            x = states[-1]
            layer = f"{self.prefix}encoder.layer.{index}"
            names = [f"{layer}.attention.self.{part}_proj" for part in _PARTS]
            joined = net.joined_linear(x if index else per_id, names)
            context = attention.everywhere(layer, joined if index else packing.per_token(joined))
            states.append(self.after_attention(net, layer, x, context))
        return states


def buckets(arch: Deberta, distances: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the position table's row for each query-minus-key distance: exact near, log far."""
    import numpy as np

    half = arch.position_buckets // 2
    far = np.maximum(np.abs(distances), half).astype(np.float32)
    span = np.log(np.float32((arch.max_relative_positions - 1) / half))
    logarithmic = np.ceil(np.log(far / half) / span * (half - 1)).astype(np.int64) + half
    signed = np.where(np.abs(distances) <= half, distances, np.sign(distances) * logarithmic)
    return np.asarray(signed + arch.position_buckets).clip(0, 2 * arch.position_buckets - 1)


class _Attention:
    def __init__(self, net: Layers, arch: Deberta) -> None:
        import numpy as np

        self._net = net
        self._packing = net.packing
        max_length = net.max_length
        self._heads = arch.num_attention_heads
        self._width = arch.hidden_size
        self._head_numbers = np.arange(self._heads)[:, None]
        self._scale = (3 * self._width / self._heads) ** -0.5
        table = net.checkpoint[f"{arch.prefix}encoder.rel_embeddings.weight"]
        gain, offset = net.weights(f"{arch.prefix}encoder.LayerNorm")
        table = table - table.mean(axis=1, keepdims=True)
        table = table / np.sqrt(table.var(axis=1, keepdims=True) + arch.norm_eps) * gain
        self._table = table if offset is None else table + offset

        length = self._packing.length
        distances = np.arange(-max_length, max_length)
        start = length * -1 + max_length
        stop = length + max_length
        # For distances -length ... length - 1, seen from the key and from the query.
        self._ascending = net.graph.value(buckets(arch, distances)).slice(0, start, stop)
        self._descending = net.graph.value(buckets(arch, -distances)).slice(0, start, stop)
        self._by_distance = net.graph.integers([self._heads, -1, length, length * 2])
        self._shifted = net.graph.integers([0, 0, length, -1])

    def project(self, layer: str, part: str, x: Value) -> Value:
        return self._net.project(x, *self._weights(layer, part))

    def everywhere(self, layer: str, joined: Value) -> Value:
        """Return the attention's result, given each token's query, key and value side by side."""
        q, k, v = self._packing.split_parts(joined, self._heads, self._width, 3)
        to_positions = self._skewed(q, self._positions(layer, "key", self._descending))
        from_positions = self._skewed(k, self._positions(layer, "query", self._ascending))
        scores = q.dot_rows(k, self._scale) + to_positions + from_positions.transpose(0, 1, 3, 2)
        context = self._packing.attend(scores, v)
        return self._packing.merge_heads(context, self._heads, self._width)

    def at_first(self, layer: str, x: Value, first: Value) -> Value:
        """Return the attention's result for each row's first token alone."""
        q = self.project(layer, "query", first)
        q = self._packing.queries_to_heads(q, first.size(0), self._heads, self._width)
        rows = self._descending.slice(0, self._packing.length)
        positions = [self._positions(layer, part, rows) for part in ("key", "query")]
        if self._net.is_fp32:
            return self._without_keys_or_values(layer, x, q.op("Squeeze", [2]), *positions)
        k, v = (self._per_head(self.project(layer, part, x)) for part in ("key", "value"))
        position_keys, position_queries = (each.unsqueeze(1) for each in positions)
        scores = q.dot_rows(k + position_keys) + (k * position_queries).sum(3).reshape(0, 0, 1, -1)
        scores = scores * self._scale
        return self._packing.heads_to_queries(self._packing.attend(scores, v), self._width)

    def _without_keys_or_values(
        self, layer: str, x: Value, q: Value, position_keys: Value, position_queries: Value
    ) -> Value:
        """Return `at_first` for queries of [heads, rows, head width].

        The keys' weights are applied to the few queries, and the values' to the weighted sums of
        the states, in place of both to every token. In int8 the tokens' products are cheap enough.
        """
        (keys, key_bias), (values, value_bias) = (self._weights(layer, p) for p in _PARTS[1:])
        by_head = (self._heads, -1, self._width)
        states = self._packing.to_grid(x)
        to_states = self._net.stored_narrow(keys.reshape(by_head))
        # Each term is [rows, heads, length].
        content = (q @ to_states).transpose(1, 0, 2).dot_rows(states)
        by_position = (position_queries @ to_states).transpose(1, 0, 2)
        from_positions = by_position.dot_rows(states.transpose(1, 0, 2)).transpose(2, 1, 0)
        to_positions = q.dot_rows(position_keys)
        if key_bias is not None:
            bias = self._net.graph.value(key_bias.reshape(self._heads, 1, -1))
            to_positions += bias.dot_rows(position_queries)
        scores = (content + from_positions + to_positions.transpose(1, 0, 2)) * self._scale
        sums = self._packing.attend(scores, states).transpose(1, 0, 2)
        context = sums.dot_rows(self._net.stored_narrow(values.reshape(by_head)))
        context = context.transpose(1, 0, 2).reshape(-1, self._width)
        return context if value_bias is None else context + value_bias

    def _weights(self, layer: str, part: str) -> tuple[Floats, Floats | None]:
        return self._net.weights(f"{layer}.attention.self.{part}_proj")

    def _per_head(self, tokens: Value) -> Value:
        return self._packing.split_heads(tokens, self._heads, self._width)

    def _positions(self, layer: str, part: str, rows: Value) -> Value:
        """Return [heads, rows, width / heads] of the projected position table."""
        weight, bias = self._weights(layer, part)
        table = self._table @ weight.T + (0 if bias is None else bias)
        # Stored by distance, so that short rows never page the far ones in.
        by_head = self._net.graph.value(table.reshape(len(table) * self._heads, -1))
        return by_head.take(rows * self._heads + self._head_numbers)

    def _skewed(self, tokens: Value, positions: Value) -> Value:
        """Return the scores in which [..., i, j] is tokens[i]·positions[j - i + length].

        Read as lines one shorter, line i of the full product starts i places further left. That is
        two block copies, at half the cost of gathering each element.
        """
        flat = tokens.reshape(self._heads, -1, self._width // self._heads)
        flat = flat.dot_rows(positions, self._scale)
        by_distance = flat.op("Reshape", self._by_distance)
        shifted = by_distance.reshape(0, 0, -1).slice(2, self._packing.length)
        return shifted.op("Reshape", self._shifted).slice(3, 0, self._packing.length)
