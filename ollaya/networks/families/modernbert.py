"""ModernBERT."""

from __future__ import annotations

from typing import TYPE_CHECKING

from attrs import field, frozen

from ollaya.networks.families.base import Family, require, sizes
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import only

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


_PLAIN_ROPE = {"rope_type", "rope_theta"}


@frozen(kw_only=True)
class ModernBert(Family):
    """ModernBERT's encoder."""

    embedding_suffix = "embeddings.tok_embeddings.weight"
    importable = {
        "ModernBertModel": "mean-embedding",
        "ModernBertForSequenceClassification": "sequence-classification",
    }

    hidden_activation: str = field(default="gelu", metadata=only("gelu"))
    local_attention: int
    layer_types: list[str]
    rope_theta: dict[str, float]

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        require(config, hidden_activation="gelu", classifier_activation="gelu", rope_scaling=None)
        every = config.get("global_attn_every_n_layers", 3)
        layers = range(config["num_hidden_layers"])
        theta = {
            "full_attention": config.get("global_rope_theta", 160_000.0),
            "sliding_attention": config.get("local_rope_theta", 10_000.0),
        }
        # transformers 5 moved the RoPE bases and spells the layer types out.
        for kind, parameters in (config.get("rope_parameters") or {}).items():
            is_plain = isinstance(parameters, dict) and parameters.keys() <= _PLAIN_ROPE
            if kind not in theta or not is_plain:
                raise ValueError("its config has rope_parameters that scale or limit the rotation")
            require(parameters, rope_type="default")
            theta[kind] = parameters["rope_theta"]
        return sizes(config, "norm_eps") | {
            "local_attention": config["local_attention"],
            "layer_types": config.get("layer_types")
            or ["sliding_attention" if index % every else "full_attention" for index in layers],
            "rope_theta": theta,
        }

    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        packing = net.packing
        heads = self.num_attention_heads
        width = self.hidden_size
        too_far = packing.distances.op("Abs").op("Greater", self.local_attention // 2)
        biases = {
            "full_attention": packing.key_bias,
            "sliding_attention": packing.hiding(too_far),
        }
        angles = {
            kind: packing.rotary_angles(width // heads, self.rope_theta[kind], net.max_length)
            for kind in dict.fromkeys(self.layer_types)
        }

        x = net.norm(packing.embeddings, f"{self.prefix}embeddings.norm", self.norm_eps)
        for index, kind in enumerate(self.layer_types):
            layer = f"{self.prefix}layers.{index}"
            normed = net.norm(x, f"{layer}.attn_norm", self.norm_eps) if index else x
            q, k, v = net.project_parts([normed] * 3, *net.weights(f"{layer}.attn.Wqkv"))
            if index == 0:
                x, q, k, v = map(packing.per_token, (x, q, k, v))
            q, k = (
                part.unsqueeze(0).op("RotaryEmbedding", [0], *angles[kind], num_heads=heads)
                for part in (q, k)
            )
            q, k, v = (packing.split_heads(part, heads, width) for part in (q, k, v))
            scores = q.dot_rows(k, (width / heads) ** -0.5)
            context = packing.merge_heads(packing.attend(scores, v, biases[kind]), heads, width)
            x = x + net.linear(context, f"{layer}.attn.Wo")

            normed = net.norm(x, f"{layer}.mlp_norm", self.norm_eps)
            hidden, gate = net.project_parts([normed] * 2, *net.weights(f"{layer}.mlp.Wi"))
            x = x + net.linear(hidden.op("Gelu") * gate, f"{layer}.mlp.Wo")
        return net.norm(x, f"{self.prefix}final_norm", self.norm_eps)

    def pool_for_classifier(self, net: Layers, pooling: str) -> Value:
        pooled = super().pool_for_classifier(net, pooling)
        pooled = net.linear(pooled, "head.dense", exact=True).op("Gelu")
        return net.norm(pooled, "head.norm", self.norm_eps)
