"""DistilBERT: BERT's layers under other names, without token types."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.base import require
from ollaya.networks.families.bert import Bert
from ollaya.util.jsontext import JsonObject

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class DistilBert(Bert):
    """DistilBERT's encoder."""

    layer_name = "transformer.layer"
    attention = ("attention.q_lin", "attention.k_lin", "attention.v_lin")
    attention_output = ("attention.out_lin", "sa_layer_norm")
    feed_forward = ("ffn.lin1", "ffn.lin2", "output_layer_norm")
    importable = {
        "DistilBertModel": "mean-embedding",
        "DistilBertForSequenceClassification": "sequence-classification",
    }

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        require(config, activation="gelu")
        return {
            "hidden_size": config["dim"],
            "num_hidden_layers": config["n_layers"],
            "num_attention_heads": config["n_heads"],
            "norm_eps": 1e-12,
        }

    def pool_for_classifier(self, net: Layers, pooling: str) -> Value:
        return net.linear(self.first_states(net), "pre_classifier", exact=True).op("Relu")
