"""BERT."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar

from attrs import field, frozen

from ollaya.jsontext import JsonObject
from ollaya.networks.families.base import Family, require
from ollaya.validation import only

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class PostNorm(Family):
    """BERT's names and the half of its layer that follows attention, which its heirs share."""

    embedding_suffix = "embeddings.word_embeddings.weight"
    # The names of the projection and the norm that follow attention.
    attention_output: ClassVar = ("attention.output.dense", "attention.output.LayerNorm")

    hidden_activation: str = field(default="gelu", metadata=only("gelu"))

    def after_attention(self, net: Layers, layer: str, x: Value, context: Value) -> Value:
        projection, norm = (f"{layer}.{name}" for name in self.attention_output)
        x = net.norm(x + net.linear(context, projection), norm, self.norm_eps)
        hidden = net.linear(x, f"{layer}.intermediate.dense").op("Gelu")
        x = x + net.linear(hidden, f"{layer}.output.dense")
        return net.norm(x, f"{layer}.output.LayerNorm", self.norm_eps)


@frozen(kw_only=True)
class Bert(PostNorm):
    importable = {"BertModel": "mean-embedding"}

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        require(config, hidden_act="gelu", position_embedding_type="absolute")
        return super().read_config(config)

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        packing, heads, width = net.packing, self.num_attention_heads, self.hidden_size
        x = self._embed(net, pairs)
        for index in range(self.num_hidden_layers):
            layer = f"{self.prefix}encoder.layer.{index}"
            q, k, v = (
                packing.split_heads(net.linear(x, f"{layer}.attention.self.{part}"), heads, width)
                for part in ("query", "key", "value")
            )
            scores = q.dot_rows(k, (width / heads) ** -0.5)
            context = packing.merge_heads(packing.attend(scores, v), heads, width)
            x = self.after_attention(net, layer, x, context)
        return x

    def pool_for_classifier(self, net: Layers, pooling: str) -> Value:
        first = super().pool_for_classifier(net, "cls")
        return net.linear(first, f"{self.prefix}pooler.dense", exact=True).op("Tanh")

    def _embed(self, net: Layers, pairs: bool) -> Value:
        packing, prefix = net.packing, f"{self.prefix}embeddings"
        types = net.checkpoint[f"{prefix}.token_type_embeddings.weight"]
        # The first text's type is folded into the positions, so single texts need no other table.
        places = net.checkpoint[f"{prefix}.position_embeddings.weight"] + types[0]
        x = packing.per_token(packing.embeddings) + net.graph.value(places).take(packing.positions)
        if pairs:
            x = x + net.graph.value(types - types[0]).take(packing.token_types)
        return net.norm(x, f"{prefix}.LayerNorm", self.norm_eps)
