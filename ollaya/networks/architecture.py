"""The arch layer: enough about a network to build its graph from the weights."""

from typing import ClassVar, Self

from attrs import field, frozen

from ollaya.errors import InvalidRequest
from ollaya.jsontext import JsonObject
from ollaya.networks.tensors import Tensor
from ollaya.validation import Fault, validate, wire


def only(*allowed: object) -> JsonObject:
    """Metadata for a field of which only these values are implemented."""

    def check(raw: object) -> object:
        if raw not in allowed:
            raise Fault(f"only {' or '.join(map(str, allowed))} is supported")
        return raw

    return wire(check)


@frozen(kw_only=True)
class Backbone:
    embedding_suffix: ClassVar[str]

    prefix: str = ""
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    norm_eps: float

    @property
    def embedding(self) -> str:
        """The token table, which stays in the checkpoint and out of the graph."""
        return self.prefix + self.embedding_suffix

    @property
    def derived_bytes(self) -> int:
        """The size of the tables that its graph holds beside the checkpoint's weights."""
        return 0


@frozen(kw_only=True)
class Bert(Backbone):
    embedding_suffix = "embeddings.word_embeddings.weight"

    hidden_activation: str = field(default="gelu", metadata=only("gelu"))


@frozen(kw_only=True)
class Deberta(Bert):
    position_buckets: int
    max_relative_positions: int

    @property
    def derived_bytes(self) -> int:
        # Each layer has a key and a query, in float32, for every bucket in both directions.
        return self.num_hidden_layers * 2 * (2 * self.position_buckets) * self.hidden_size * 4


@frozen(kw_only=True)
class ModernBert(Backbone):
    embedding_suffix = "embeddings.tok_embeddings.weight"

    hidden_activation: str = field(default="gelu", metadata=only("gelu"))
    local_attention: int
    layer_types: list[str]
    rope_theta: dict[str, float]


@frozen(kw_only=True)
class T5(Backbone):
    embedding_suffix = "shared.weight"

    num_decoder_layers: int
    relative_attention_num_buckets: int
    relative_attention_max_distance: int
    decoder_start_token_id: int = 0


@frozen(kw_only=True)
class Classifier:
    pooling: str = field(default="mean", metadata=only("mean", "cls"))


@frozen(kw_only=True)
class LayaHead:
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


@frozen(kw_only=True)
class LabelLogits:
    """The first decoder step's logits for these tokens."""

    token_ids: list[int]


@frozen(kw_only=True)
class MeanEmbedding:
    """The mean of the tokens' states, scaled to length 1."""


Head = Classifier | LayaHead | LabelLogits | MeanEmbedding

NETWORKS: dict[tuple[str, str], tuple[type[Backbone], type[Head]]] = {
    ("deberta-v2", "sequence-classification"): (Deberta, Classifier),
    ("modernbert", "sequence-classification"): (ModernBert, Classifier),
    ("modernbert", "laya"): (ModernBert, LayaHead),
    ("t5", "label-logits"): (T5, LabelLogits),
    ("bert", "mean-embedding"): (Bert, MeanEmbedding),
}


@frozen
class _Typed:
    type: str


@frozen(kw_only=True)
class _Weights:
    format: str = "safetensors"
    tensors: dict[str, Tensor] | None = None


@frozen(kw_only=True)
class _Outline:
    schema: int = field(metadata=only(1))
    backbone: _Typed
    head: _Typed
    weights: _Weights = _Weights()


@frozen
class Architecture:
    backbone: Backbone
    head: Head
    tensors: dict[str, Tensor] | None = None

    @classmethod
    def from_json(cls, raw: JsonObject) -> Self | None:
        """None for a network that we do not build, which runs on its published graph."""
        try:
            outline = validate(raw, _Outline)
            network = NETWORKS.get((outline.backbone.type, outline.head.type))
            if not network or (
                outline.weights.format != "safetensors" and not outline.weights.tensors
            ):
                return None
            backbone, head = network
            return cls(
                validate(raw["backbone"], backbone),
                validate(raw["head"], head),
                outline.weights.tensors,
            )
        except InvalidRequest:
            return None
