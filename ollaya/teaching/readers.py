"""Readers: the networks that turn a state into the numbers on which heads are fitted.

To add one, write a class with the members of `Reader` (in `features.py`) here. Then:

- `choosing/trials.py` fits a set of readers that has it, and `choosing/search.py` tries that set;
- `rows_layer.py` stores its readings for `--add`, as the texts themselves are not kept;
- `layouts/taught/kernel.py` computes the same features when the model answers.
"""

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from ollaya.backends.onnx.graph_cache import parameter_count
from ollaya.core.jobs import Embedded, EmbedJob, Job, Logits
from ollaya.core.modes import Overflow
from ollaya.core.questions import Question, Questions, to_json
from ollaya.layouts.base import MAIN, Encoder
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.encoders.entailment.weighing import Entailment
from ollaya.layouts.retired.taught_kernel_v1 import TaughtKernelV1, as_base
from ollaya.layouts.state import in_key_order
from ollaya.layouts.taught.kernel import BASE_PREFIX, TaughtKernel
from ollaya.layouts.taught.landmarks import Floats
from ollaya.layouts.taught.stack import StackInputs, widened
from ollaya.models.compose import Component, compose
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import LocalModel
from ollaya.runner import preparing
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.teaching.features import BASE, EMBEDDING, TOKEN_MEANS, Description, Reader, Reading
from ollaya.teaching.texts import Text
from ollaya.util.errors import InvalidInput, OllayaError
from ollaya.util.jsontext import JsonObject


@frozen
class EncoderReader:
    """A sentence encoder's embedding of the text."""

    origin: StoredModel
    model: StoredModel

    name = EMBEDDING
    cache_key = ()

    @property
    def cost(self) -> int:
        return parameter_count(self.model)

    def read(self, loaded: LocalModel, texts: Sequence[Text]) -> list[Reading | OllayaError]:
        return [
            Reading(np.array(each.vector, np.float32)) if isinstance(each, Embedded) else each
            for each in loaded.embed_many(list(map(self._job, texts)))
        ]

    def description(self) -> Description:
        networks = {MAIN: Component.of(self.model.networks[MAIN])}
        return Description({"encoder": self.model.decision}, networks)

    def _job(self, text: Text) -> EmbedJob:
        return EmbedJob(str(self.model.name), in_key_order(text.state), overflow=Overflow.SELECT)


@frozen
class PhotoReader(EncoderReader):
    """An image encoder's embedding of the row's photo."""

    def _job(self, text: Text) -> EmbedJob:
        return EmbedJob(str(self.model.name), "", text.rows[0].images)


@frozen
class TokenMeanReader:
    """The mean of a short text's vectors in the encoder's token table. No network runs."""

    origin: StoredModel
    model: StoredModel

    name = TOKEN_MEANS
    cost = 0
    cache_key = None

    def read(self, loaded: LocalModel, texts: Sequence[Text]) -> list[Reading | OllayaError]:
        name = str(self.model.name)
        jobs = [EmbedJob(name, in_key_order(text.state), is_lookup=True) for text in texts]
        # In 16 bits, as the rows layer keeps them, so that adding rows is the same as teaching all.
        return [
            Reading(np.array(each.vector, np.float16), each.state_tokens)
            if isinstance(each, Embedded)
            else each
            for each in loaded.embed_many(jobs)
        ]

    def description(self) -> Description:
        return Description({}, {})


@frozen
class BaseReader:
    """A base model's logits for all the questions, and then its judge's middle mean for each."""

    origin: StoredModel
    model: StoredModel
    # None of them, if the base only checks for near misses.
    questions: Sequence[Question]

    name = BASE

    @property
    def cost(self) -> int:
        return parameter_count(self.model)

    @property
    def cache_key(self) -> object:
        return [(q.id, q.type, q.instructions, q.options) for q in self.questions]

    def read(self, loaded: LocalModel, texts: Sequence[Text]) -> list[Reading | OllayaError]:
        job = Job(str(self.model.name), "", self.questions, overflow=Overflow.SELECT)
        jobs = [evolve(job, state=in_key_order(t.state), images=t.rows[0].images) for t in texts]
        return [
            each if isinstance(each, OllayaError) else self._reading(each.question_logits)
            for each in loaded.evaluate_many(jobs)
        ]

    def inputs(self, vectors: Floats, question: Question) -> StackInputs:
        """Return one question's share of some readings."""
        counts = [len(each.options) for each in self.questions]
        widths = [*counts, *[self._middle_width] * len(counts)]
        whole = np.zeros((len(vectors), sum(widths)), np.float32)
        whole[:, : vectors.shape[1]] = vectors
        parts = np.split(whole, np.cumsum(widths)[:-1], axis=1)
        index = [each.id for each in self.questions].index(question.id)
        return StackInputs(
            base_logits=widened(parts[index], len(question.options)),
            middle_means=parts[len(counts) + index],
        )

    @property
    def _middle_width(self) -> int:
        for network in self.model.networks.values():
            if network.architecture and "middle_mean" in network.layout.outputs:
                return network.architecture.backbone.hidden_size
        return 0

    def _reading(self, found: Sequence[Logits]) -> Reading:
        zeros = [0.0] * self._middle_width
        parts = [*(each.values for each in found), *(each.middle_mean or zeros for each in found)]
        # In 16 bits, as the rows layer keeps them, so that adding rows is the same as teaching all.
        return Reading(np.concatenate(parts).astype(np.float16))

    def description(self) -> Description:
        networks = self.model.networks.items()
        components = {BASE_PREFIX + name: Component.of(network) for name, network in networks}
        fields: JsonObject = {"base": self.model.decision}
        if self.questions:
            fields["base_questions"] = to_json(Questions(tuple(self.questions)))
        return Description(fields, components)


def encoder_reader(origin: StoredModel, has_photos: bool) -> EncoderReader:
    """Return the reader of a stored encoder, or of the encoder inside a taught model."""
    main = origin.networks.get(MAIN)
    if not (main and isinstance(main.layout, Encoder) and origin.is_built_here):
        raise InvalidInput(
            f"{origin.name} is not an encoder; use minilm, mpnet or dinov2, or import one"
        )
    _require_usable(origin, has_photos)
    if origin.max_images and not has_photos:
        raise InvalidInput(f"{origin.name} is for photos, and the rows name none")
    parameters: JsonObject = {"overflow": Overflow.SELECT.value}
    if precision := origin.parameters.precision:
        parameters["precision"] = precision
    model = _with_layers(origin, _encoder_layer(origin), parameters)
    return PhotoReader(origin, model) if has_photos else EncoderReader(origin, model)


def token_mean_readers(encoder: EncoderReader) -> list[Reader]:
    """Return the reader of token means, if the encoder's engine can look a text's tokens up."""
    network = encoder.model.networks[MAIN]
    assert network.architecture
    if isinstance(network.layout, Embedding) and not network.architecture.backbone.is_causal:
        return [TokenMeanReader(encoder.origin, encoder.model)]
    return []


def base_reader(
    base: StoredModel, encoder: EncoderReader, questions: Sequence[Question]
) -> BaseReader:
    """Return the reader of a stored model's answers."""
    _require_usable(base, isinstance(encoder, PhotoReader))
    if not base.is_built_here or base.config.family == "taught":
        raise InvalidInput(
            f"{base.name} cannot be a base, as a router, a GGUF, a remote and a taught model "
            "cannot; use duo:en or duo:multilingual"
        )
    base.layout.check_questions(str(base.name), questions)
    # A taught model has one set of parameters, which is its encoder's.
    model = _with_layers(base, _with_middle_mean(base), encoder.model.documents[Kind.PARAMS])
    return BaseReader(base, model, questions)


def held_base_reader(
    store: ModelStore, taught: StoredModel, encoder: EncoderReader, progress: Progress
) -> BaseReader | None:
    """Return the reader of the base inside a taught model, whatever became of the base's name."""
    layout = taught.layout
    if not (isinstance(layout, TaughtKernel) and layout.base):
        return None
    # The base is not in the store, so its graphs are built through the model that is.
    preparing.prepare(store, taught, progress)
    networks = {
        name.removeprefix(BASE_PREFIX): Component.of(network)
        for name, network in taught.networks.items()
        if name.startswith(BASE_PREFIX)
    }
    arch, files = compose(networks)
    decision = taught.decision["base"]
    layers: dict[Kind, JsonObject | bytes] = {
        Kind.DECISION: as_base(decision) if isinstance(layout, TaughtKernelV1) else decision,
        Kind.ARCH: arch,
        Kind.PARAMS: encoder.model.documents[Kind.PARAMS],
    }
    config = taught.documents[Kind.CONFIG] | {"family": "base"}
    model, _ = Recipe(config, files, layers).build(taught.name)
    return BaseReader(taught, model, layout.asked_of_base)


def _with_middle_mean(base: StoredModel) -> JsonObject:
    """Return the base's decision layer, which reads that output if it has a judge that has it."""
    for name, network in base.networks.items():
        assert network.architecture
        if isinstance(network.layout, Entailment) and network.architecture.backbone.has_middle_mean:
            reading = {"reads_middle_mean": True}
            return base.decision | (
                reading if name == MAIN else {name: base.decision[name] | reading}
            )
    return base.decision


def _require_usable(model: StoredModel, has_photos: bool) -> None:
    if model.fallback:
        raise InvalidInput(
            f"{model.name} has a fallback, which a taught model cannot hold; teach on the "
            "model that it was made from, then give the taught one a FALLBACK"
        )
    if has_photos and not model.max_images:
        raise InvalidInput(f"the rows are photos, and {model.name} reads only text")


def _with_layers(model: StoredModel, decision: JsonObject, parameters: JsonObject) -> StoredModel:
    layers = {Kind.DECISION.value: decision, Kind.PARAMS.value: parameters}
    return evolve(model, documents=model.documents | layers)


def _encoder_layer(encoder: StoredModel) -> JsonObject:
    """Return the encoder's decision layer. A taught model lends the one that it was taught on."""
    layer = encoder.decision
    if layer["layout"] == "taught-heads-v1":
        return {"layout": "embedding-v1"} | {k: layer[k] for k in ("max_len", "special_tokens")}
    return dict(layer["encoder"]) if isinstance(encoder.layout, TaughtKernel) else layer
