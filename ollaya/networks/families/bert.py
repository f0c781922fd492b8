"""BERT."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from attrs import field, frozen

from ollaya.networks.families.base import Family, require
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import only

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class PostNorm(Family):
    """BERT's names and the half of its layer that follows attention, which its heirs share."""

    embedding_suffix = "embeddings.word_embeddings.weight"
    # The names of the projection and the norm that follow attention.
    attention_output: ClassVar = ("attention.output.dense", "attention.output.LayerNorm")
    feed_forward: ClassVar = ("intermediate.dense", "output.dense", "output.LayerNorm")

    hidden_activation: str = field(default="gelu", metadata=only("gelu"))

    def after_attention(self, net: Layers, layer: str, x: Value, context: Value) -> Value:
        projection, norm = (f"{layer}.{name}" for name in self.attention_output)
        x = net.norm(x + net.linear(context, projection), norm, self.norm_eps)
        up, down, norm = (f"{layer}.{name}" for name in self.feed_forward)
        return net.norm(x + net.linear(net.linear(x, up).op("Gelu"), down), norm, self.norm_eps)


@frozen(kw_only=True)
class Bert(PostNorm):
    """BERT's encoder."""

    revision = 1
    layer_name: ClassVar = "encoder.layer"
    attention: ClassVar = ("attention.self.query", "attention.self.key", "attention.self.value")
    importable = {
        "BertModel": "mean-embedding",
        "BertForSequenceClassification": "sequence-classification",
    }

    first_position: int = 0

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        require(config, hidden_act="gelu", position_embedding_type="absolute")
        # The oldest configs leave it out.
        return super().read_config({"layer_norm_eps": 1e-12, **config})

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        return self._layers(net, pairs, only_first=False)

    def first_states(self, net: Layers) -> Value:
        return self._layers(net, pairs=False, only_first=True)

    def pool_for_classifier(self, net: Layers, pooling: str) -> Value:
        first = self._layers(net, pairs=True, only_first=True)
        return net.linear(first, f"{self.prefix}pooler.dense", exact=True).op("Tanh")

    def _layers(self, net: Layers, pairs: bool, only_first: bool) -> Value:
        """Return the final states, or with `only_first` those of each row's first token."""
        packing = net.packing
        heads = self.num_attention_heads
        width = self.hidden_size
        x = self._embed(net, pairs)
        for index in range(self.num_hidden_layers):
            layer = f"{self.prefix}{self.layer_name}.{index}"
            joined = net.joined_linear(x, [f"{layer}.{name}" for name in self.attention])
            q, k, v = packing.split_parts(joined, heads, width, 3)
            scores = q.dot_rows(k, (width / heads) ** -0.5)
            context = packing.merge_heads(packing.attend(scores, v), heads, width)
            if only_first and index == self.num_hidden_layers - 1:
                x, context = (each.take(packing.first.reshape(-1)) for each in (x, context))
            x = self.after_attention(net, layer, x, context)
        return x

    def _embed(self, net: Layers, pairs: bool) -> Value:
        packing = net.packing
        prefix = f"{self.prefix}embeddings"
        position_table = net.checkpoint[f"{prefix}.position_embeddings.weight"][
            self.first_position :
        ]
        types = net.checkpoint.get(f"{prefix}.token_type_embeddings.weight")
        # The first text's type is folded into the positions, so single texts need no other table.
        position_table = position_table if types is None else position_table + types[0]
        x = packing.per_token(packing.embeddings) + net.graph.value(position_table).take(
            packing.positions
        )
        if pairs and types is not None and len(types) > 1:
            x = x + net.graph.value(types - types[0]).take(packing.token_types)
        return net.norm(x, f"{prefix}.LayerNorm", self.norm_eps)
