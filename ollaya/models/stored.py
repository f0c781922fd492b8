"""A model: its manifest with its JSON layers read, and what follows from them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Self

from attrs import evolve, frozen

from ollaya.core.calibration import Calibration
from ollaya.core.hardware import Precision
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.names import BadName, ModelName
from ollaya.core.presets import is_failed_by
from ollaya.core.questions import QUESTION_TYPES, Question, Questions
from ollaya.core.results import Unanswerable
from ollaya.layouts import LAYOUTS
from ollaya.layouts.base import Layout
from ollaya.layouts.taught.questions import TaughtQuestions
from ollaya.models.network import Network
from ollaya.store.manifest import (
    BadDocument,
    Config,
    Kind,
    Layer,
    Manifest,
    digest_of,
    parse_document,
    structure,
)
from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, UnsupportedModel
from ollaya.util.jsontext import JsonObject


@frozen
class Router:
    """The router layer."""

    strategy: str
    default: str
    routes: dict[str, str]
    # The route for words of no known language, if that is not the default.
    unknown_words: str | None = None


@frozen
class _Named:
    """The fallback layer, or the remote layer."""

    model: str


@frozen
class Parameters:
    """The params layer."""

    # Text, so that a model from a later version is listed, and refused only when it is run.
    precision: str | None = None
    overflow: str | None = None
    text: str | None = None
    min_confidence: float | None = None
    tiling: str | None = None


@frozen(slots=False)
class StoredModel:
    """A manifest with its JSON layers read."""

    name: ModelName
    manifest_bytes: bytes
    manifest: Manifest
    config: Config
    # The JSON layers by media type.
    documents: dict[str, JsonObject]
    modified_at: float = 0.0

    @classmethod
    def parse(
        cls, name: ModelName, data: bytes, read: Callable[[Layer], bytes], modified_at: float = 0.0
    ) -> Self:
        """Return the model. Raise `BadDocument` unless every known layer is well formed."""
        manifest = Manifest.parse(data)
        config = parse_document(read(manifest.config), "config")
        documents = {Kind.CONFIG.value: config}
        for layer in manifest.documents[1:]:
            if layer.kind not in documents:
                documents[layer.kind] = parse_document(
                    read(layer), f"{Kind(layer.kind).name.lower()} layer"
                )
        described = structure(config, Config, "config")
        model = cls(name, data, manifest, described, documents, modified_at)
        for part in "targets", "fallback", "remote_name", "questions", "parameters", "known_layout":
            getattr(model, part)
        return model

    @cached_property
    def digest(self) -> str:
        return digest_of(self.manifest_bytes).removeprefix("sha256:")

    @cached_property
    def router(self) -> Router | None:
        raw = self.documents.get(Kind.ROUTER)
        return None if raw is None else structure(raw, Router, "router layer")

    @cached_property
    def targets(self) -> dict[str, ModelName]:
        """A router's models, by route key in order."""
        if not self.router:
            return {}
        if self.router.default not in self.router.routes:
            raise BadDocument("its default route is not one of its routes")
        try:
            return {
                key: self.name.sibling(text) for key, text in sorted(self.router.routes.items())
            }
        except BadName as error:
            raise BadDocument(f"one of its routes has a bad model name: {error}") from None

    def router_layer_for(self, name: ModelName) -> JsonObject | None:
        """Return the router layer with full names, if under `name` short ones would differ."""
        routes = self.router.routes if self.router else {}
        if all(name.sibling(text) == self.targets[key] for key, text in routes.items()):
            return None
        return self.documents[Kind.ROUTER] | {
            "routes": {key: self.targets[key].full for key in routes}
        }

    @cached_property
    def fallback(self) -> ModelName | None:
        """The model that gets the questions which this one leaves open."""
        if (raw := self.documents.get(Kind.FALLBACK)) is None:
            return None
        try:
            return self.name.sibling(structure(raw, _Named, "fallback layer").model)
        except BadName as error:
            raise BadDocument(f"its fallback has a bad model name: {error}") from None

    @cached_property
    def remote_name(self) -> str | None:
        """Its name on the server that answers for it, if that is another than this."""
        raw = self.documents.get(Kind.REMOTE)
        return None if raw is None else str(structure(raw, _Named, "remote layer").model)

    def without_fallback(self) -> Self:
        documents = {kind: each for kind, each in self.documents.items() if kind != Kind.FALLBACK}
        return evolve(self, documents=documents)

    @cached_property
    def questions(self) -> Questions | None:
        raw = self.documents.get(Kind.QUESTIONS)
        return None if raw is None else structure(raw, Questions, "questions layer")

    @cached_property
    def taught_questions(self) -> Questions:
        """The questions that it was taught. Other models have none."""
        layout = self.known_layout
        return layout.questions if isinstance(layout, TaughtQuestions) else Questions(())

    @property
    def layers_from_rows(self) -> list[Layer]:
        """The layers from which the words of a taught model's rows can be recovered."""
        kinds = (Kind.DECISION, Kind.HEADS, Kind.ROWS) if self.config.family == "taught" else ()
        return [layer for layer in self.manifest.layers if layer.kind in kinds]

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.from_json(self.documents.get(Kind.CALIBRATION, {}))

    @cached_property
    def parameters(self) -> Parameters:
        parameters: Parameters = structure(
            self.documents.get(Kind.PARAMS, {}), Parameters, "params layer"
        )
        return parameters

    @property
    def pinned_precision(self) -> Precision | None:
        return next((p for p in Precision if p == self.parameters.precision), None)

    @property
    def overflow(self) -> Overflow:
        return next((o for o in Overflow if o == self.parameters.overflow), Overflow.CUT)

    @property
    def text_mode(self) -> TextMode:
        own = self.known_layout.text_mode if self.known_layout else TextMode.RAW
        return next((mode for mode in TextMode if mode == self.parameters.text), own)

    def unanswerable(self, questions: Sequence[Question]) -> dict[str, Unanswerable]:
        """Return the questions that it abstains from about every state, by id, with the causes."""
        if not (layout := self.known_layout):
            return {}
        causes = {}
        for question in questions:
            if cause := layout.why_unanswerable(question):
                causes[question.id] = cause
            elif self.config.family != "taught" and is_failed_by(self.config.source, question):
                causes[question.id] = Unanswerable.FAILED_PRESET
        return causes

    def can_answer(self, question: Question) -> bool:
        """Whether it takes the question, as far as that is known without a state."""
        try:
            if self.known_layout:
                self.known_layout.check_questions(str(self.name), [question])
        except InvalidRequest:
            return False
        return not self.unanswerable([question])

    @cached_property
    def networks(self) -> dict[str, Network]:
        layouts = self.known_layout.networks if self.known_layout else {}
        arch = self.documents.get(Kind.ARCH)
        return {name: Network.of(name, part, self.manifest, arch) for name, part in layouts.items()}

    @property
    def is_built_here(self) -> bool:
        """Whether we build its graphs from the weights, rather than run those that it brings."""
        return bool(self.networks) and all(n.architecture for n in self.networks.values())

    @property
    def decision(self) -> JsonObject:
        return self.documents.get(Kind.DECISION, {})

    @cached_property
    def known_layout(self) -> Layout | None:
        shape = LAYOUTS.get(str(self.decision.get("layout")))
        return (
            structure(self.decision, shape, "decision layer") if shape and not self.router else None
        )

    @property
    def layout(self) -> Layout:
        if not self.known_layout:
            raise unsupported_layout(self.name, self.decision.get("layout"))
        return self.known_layout

    @property
    def format(self) -> str:
        return "router" if self.router else self.config.model_format

    @property
    def context_length(self) -> int:
        return self.known_layout.context_length if self.known_layout else self.config.context_length

    @cached_property
    def max_images(self) -> int:
        if self.remote_name:
            # `/v1` does not say which models see, so that is left to their server.
            return limits.IMAGES
        if self.is_built_here:
            layouts = [network.layout for network in self.networks.values()]
            return 0 if all(each.reads_text for each in layouts) else layouts[0].max_images
        has_vision = self.manifest.first(Kind.PROJECTOR) or self.graph(Precision.FP32, vision=True)
        return self.known_layout.max_images if self.known_layout and has_vision else 0

    @property
    def capabilities(self) -> list[str]:
        found = list(self.known_layout.capabilities) if self.known_layout else []
        if self.remote_name:
            found = [*QUESTION_TYPES, "abstain", "remote"]
        elif self.max_images:
            found.append("vision")
        if self.parameters.min_confidence is not None and "abstain" not in found:
            found.append("abstain")
        return found

    @property
    def quantisation(self) -> str:
        """Its precision or its GGUF's quantisation, as `details` shows it."""
        if gguf := self.manifest.first(Kind.GGUF):
            described = self.decision.get("gguf")
            stated = described.get("quantization", "") if isinstance(described, dict) else ""
            return gguf.annotations.get("org.ollaya.quantization") or str(stated)
        if self.router:
            return ""
        offered = sorted(p for p in self.precisions if p is not Precision.INT8)
        pinned = self.pinned_precision
        return pinned.label if pinned else "/".join(precision.label for precision in offered)

    @property
    def precisions(self) -> list[Precision]:
        """The precisions that it could run at."""
        return [p for p in Precision if self.is_built_here or self.graph(p)]

    def graph(self, precision: Precision, *, vision: bool = False) -> Layer | None:
        """Return the published graph at that precision."""
        for layer in self.manifest.all(Kind.GRAPH):
            is_vision = layer.annotations.get("org.ollaya.graph") == "vision"
            if layer.precision == precision and is_vision == vision:
                return layer
        return None

    def needed_layers(self, *, gpu: bool = False) -> list[Layer]:
        """Return every blob but the published graphs that such a machine will never load."""
        # A machine with a GPU keeps the CPU's graph too, to fall back on.
        wanted = self.precisions[:2] if gpu else self.precisions[:1]
        if self.pinned_precision:
            wanted = [self.pinned_precision]
        needed = {
            layer.digest: layer
            for layer in self.manifest.blobs
            if layer.kind != Kind.GRAPH
            or (not self.is_built_here and layer.precision in wanted)
            or "org.ollaya.graph" in layer.annotations
        }
        return list(needed.values())


def unsupported_layout(name: ModelName, layout: object) -> UnsupportedModel:
    return UnsupportedModel(f"{name} has the layout {layout!r}; Ollaya runs {', '.join(LAYOUTS)}")
