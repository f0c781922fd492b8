"""MPNet: BERT's layer under other names, with T5's attention bias by distance."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import frozen

from ollaya.networks.families.base import require
from ollaya.networks.families.bert import PostNorm
from ollaya.networks.families.distances import distance_bias
from ollaya.util.jsontext import JsonObject

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers

# Both are fixed in the authors' code. Positions count from just past the padding token's id.
_FIRST_POSITION = 2
_FARTHEST = 128


@frozen(kw_only=True)
class MpNet(PostNorm):
    """MPNet's encoder."""

    attention_output = ("attention.attn.o", "attention.LayerNorm")
    # sentence-transformers' checkpoints name the class that they were trained from.
    importable = {"MPNetModel": "mean-embedding", "MPNetForMaskedLM": "mean-embedding"}

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        require(config, hidden_act="gelu", relative_attention_num_buckets=32)
        return super().read_config(config)

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        packing = net.packing
        heads = self.num_attention_heads
        width = self.hidden_size
        position_table = net.checkpoint[f"{self.prefix}embeddings.position_embeddings.weight"]
        positions = net.graph.value(position_table[_FIRST_POSITION:]).take(packing.positions)
        x = packing.per_token(packing.embeddings) + positions
        x = net.norm(x, f"{self.prefix}embeddings.LayerNorm", self.norm_eps)
        bias = distance_bias(net, f"{self.prefix}encoder.relative_attention_bias.weight", _FARTHEST)
        for index in range(self.num_hidden_layers):
            layer = f"{self.prefix}encoder.layer.{index}"
            q, k, v = (
                packing.split_heads(net.linear(x, f"{layer}.attention.attn.{part}"), heads, width)
                for part in "qkv"
            )
            scores = q.dot_rows(k, (width / heads) ** -0.5)
            context = packing.merge_heads(packing.attend(scores, v, bias), heads, width)
            x = self.after_attention(net, layer, x, context)
        return x
