"""One of a model's networks: its files, and how its graph is built.

A network other than the main one has its name on its weights and tokenizer layers, and an entry
under the arch layer's `networks`. Without weights of its own, it is a part of the main one's.
"""

from functools import cached_property
from typing import Self

from attrs import frozen

from ollaya.layouts.base import MAIN, Layout
from ollaya.networks.architecture import Architecture, BadArchitecture
from ollaya.store.manifest import Kind, Layer, Manifest
from ollaya.util import runtime
from ollaya.util.jsontext import JsonObject

NETWORK_ANNOTATION = "org.ollaya.network"


@frozen(slots=False)
class Network:
    """One set of weights, with its tokenizer and the description of its graph."""

    name: str
    # The layout that would run it alone, which says how long its rows are and what is read.
    layout: Layout
    weights: list[Layer]
    tokenizers: list[Layer]
    arch: JsonObject | None

    @classmethod
    def of(cls, name: str, layout: Layout, manifest: Manifest, arch: JsonObject | None) -> Self:
        def own(kind: Kind, name: str = name) -> list[Layer]:
            layers = manifest.all(kind)
            return [la for la in layers if la.annotations.get(NETWORK_ANNOTATION, MAIN) == name]

        if name != MAIN:
            by_name = (arch or {}).get("networks")
            arch = by_name.get(name) if isinstance(by_name, dict) else None
        if not isinstance(arch, dict):
            return cls(name, layout, own(Kind.WEIGHTS), own(Kind.TOKENIZER), None)
        # Without the others' entries, the main network shares the graph of the model it came from.
        described = {key: value for key, value in arch.items() if key != "networks"}
        if described.get("head") == {"type": "tied-rows"} and layout.label_ids:
            described["head"] = {"type": "label-logits", "token_ids": layout.label_ids}
        weights = own(Kind.WEIGHTS) or own(Kind.WEIGHTS, MAIN)
        return cls(name, layout, weights, own(Kind.TOKENIZER), described)

    @property
    def architecture(self) -> Architecture | None:
        """What its graph is built from, or None if Ollaya does not build it."""
        return self._parsed if isinstance(self._parsed, Architecture) else None

    @property
    def why_not_built(self) -> str:
        return "" if isinstance(self._parsed, Architecture) else self._parsed

    @cached_property
    def _parsed(self) -> Architecture | str:
        # A fault here is no damage: a published graph may run a network that we cannot build.
        if not (self.arch and self.weights):
            return "no architecture that Ollaya builds"
        try:
            architecture = Architecture.from_json(self.arch)
        except BadArchitecture as error:
            return f"its arch layer cannot be built: {error}"
        needed = architecture.backbone.oldest_runtime
        if needed and runtime.onnx_runtime_version() < needed:
            return (
                f"building one needs ONNX Runtime {'.'.join(map(str, needed))} or later; "
                "run `pip install --upgrade onnxruntime` where Ollaya is installed"
            )
        return architecture
