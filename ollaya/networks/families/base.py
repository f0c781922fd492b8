"""What every family offers to the heads, and to the code that recognises checkpoints."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from ollaya.util.jsontext import JsonObject

if TYPE_CHECKING:
    from ollaya.networks.graph import Value
    from ollaya.networks.layers import Layers


@frozen(kw_only=True)
class Family(ABC):
    """A kind of network that turns tokens into states.

    Its fields are the arch layer's `backbone`.
    """

    # The token table's name, after the prefix.
    embedding_suffix: ClassVar[str]
    # The name of its sequence classifier's last layer.
    classifier_layer: ClassVar[str] = "classifier"
    # The `architectures` of a config.json that users can import, each with the head that it has.
    importable: ClassVar[Mapping[str, str]] = {}
    # The first release of ONNX Runtime that has all the operators in its graph.
    oldest_runtime: ClassVar[tuple[int, ...]] = ()
    # True if its checkpoints hold other networks too, whose tensors lack its prefix.
    shares_checkpoint: ClassVar[bool] = False
    # True if its classifier's graph also has the output `middle_mean`: [rows, width], the mean of
    # each row's states two thirds of the way up. Taught models learn from it.
    has_middle_mean: ClassVar[bool] = False
    # Raised when its graph changes, so that those in the cache are built again.
    revision: ClassVar[int] = 0

    prefix: str = ""
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    norm_eps: float

    @classmethod
    def read_config(cls, config: JsonObject) -> JsonObject:
        """Return the fields, from a checkpoint's config.json.

        Raises ValueError for what is not built.
        """
        return sizes(config, "layer_norm_eps")

    @property
    def embedding(self) -> str:
        """The token table, which stays in the checkpoint and out of the graph."""
        return self.prefix + self.embedding_suffix

    @property
    def output_embedding(self) -> str:
        """The table that scores each token as the next one."""
        return f"{self.prefix}lm_head.weight"

    @property
    def derived_bytes(self) -> int:
        """The size of the tables that its graph holds beside the checkpoint's weights."""
        return 0

    @property
    def is_causal(self) -> bool:
        """Whether no token sees a later one. Its graph then uses `Layers.past`."""
        return False

    def most_scores(self, context_length: int) -> int:
        """Return how many attention scores its graph holds at once for a row of full length."""
        return self.num_attention_heads * context_length**2

    @abstractmethod
    def encode(self, net: Layers, *, pairs: bool = False) -> Value:
        """Return [tokens, width]: each token's final state.

        With `pairs`, a row may hold two texts.
        """

    def first_states(self, net: Layers) -> Value:
        """Return [rows, width]: the final state of each row's first token."""
        return self.encode(net).take(net.packing.first.reshape(-1))

    def pool_for_classifier(self, net: Layers, pooling: str) -> Value:
        """Return [rows, width]: what the family's own sequence classifier gives its last layer."""
        x = self.encode(net, pairs=True)
        return net.packing.mean(x) if pooling == "mean" else x.take(net.packing.first.reshape(-1))

    def next_token_state(self, net: Layers) -> Value:
        """Return [rows, width]: the state from which it would write its first token."""
        raise ValueError("its family writes no tokens")


def sizes(config: JsonObject, eps_key: str) -> JsonObject:
    shared = ("hidden_size", "num_hidden_layers", "num_attention_heads")
    return {key: config[key] for key in shared} | {"norm_eps": config[eps_key]}


def require(config: JsonObject, **expected: object) -> None:
    """Raise ValueError for a setting that is not the expected one. One that is left out passes."""
    for key, value in expected.items():
        if config.get(key, value) != value:
            raise ValueError(
                f"its config has {key} = {config[key]!r}, and only {value!r} is supported"
            )
