"""RoBERTa and XLM-RoBERTa: BERT with other positions and another classifier."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.bert import Bert
from ollaya.util.jsontext import JsonObject

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class Roberta(Bert):
    """RoBERTa's encoder."""

    classifier_layer = "classifier.out_proj"
    importable = {
        f"{family}{kind}": head
        for family in ("Roberta", "XLMRoberta")
        for kind, head in (
            ("Model", "mean-embedding"),
            ("ForSequenceClassification", "sequence-classification"),
        )
    }

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        # Positions count from just past the padding token's id.
        return super().read_config(config) | {"first_position": config.get("pad_token_id", 1) + 1}

    def pool_for_classifier(self, net: Layers, pooling: str) -> Value:
        return net.linear(self.first_states(net), "classifier.dense", exact=True).op("Tanh")
