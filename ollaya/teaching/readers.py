"""Readers: the networks that turn a state into the numbers on which heads are fitted.

To add one, write a class with the members of `Reader` (in `features.py`) here, and have
`choose_readers` return it. Its matrix then arrives as `Features.matrices[name]`. Three places use
the matrices by name, and need to learn the new one:

- `fitting/kernel.py`, which makes the kernel of them;
- `rows_layer.py`, which stores them for `--add`, as the texts themselves are not kept;
- `layouts/taught/kernel.py`, which computes the same features when the model answers.
"""

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from ollaya.backends.onnx.graph_cache import parameter_count
from ollaya.core.jobs import Embedded, EmbedJob, Job
from ollaya.core.modes import Overflow
from ollaya.core.questions import Question
from ollaya.layouts.base import MAIN, Encoder
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.state import in_key_order
from ollaya.layouts.taught.kernel import BASE_PREFIX, LAYOUT, as_base
from ollaya.models.compose import Component, compose
from ollaya.models.model_store import ModelStore
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import LocalModel, find_or_pull
from ollaya.runner import preparing
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.teaching.adding import EarlierModel
from ollaya.teaching.features import BASE, EMBEDDING, TOKEN_MEANS, Description, Reader, Reading
from ollaya.teaching.settings import TeachSettings
from ollaya.teaching.texts import Text
from ollaya.util.errors import InvalidInput, OllayaError
from ollaya.util.jsontext import JsonObject


def choose_readers(
    store: ModelStore,
    settings: TeachSettings,
    questions: Sequence[Question],
    has_photos: bool,
    earlier: EarlierModel | None,
    progress: Progress,
) -> list[Reader]:
    """Return the model's readers, the encoder first. An earlier model lends those that it holds."""
    assert settings.encoder
    held = earlier.model.without_fallback() if earlier else None
    encoder = encoder_reader(held or find_or_pull(store, settings.encoder, progress), has_photos)
    if settings.base:
        origin = held or find_or_pull(store, settings.base, progress)
        base = _base_inside(store, held, progress) if held else origin
        return [encoder, _base_reader(origin, base, encoder.model, questions, has_photos)]
    # One threshold does not fit two sets of heads, so a stored precision gets no fast path.
    if settings.precision is None and _has_token_table(encoder.model):
        return [encoder, TokenMeanReader(encoder.origin, encoder.model)]
    return [encoder]


@frozen
class EncoderReader:
    """A sentence encoder's embedding of the text."""

    origin: StoredModel
    model: StoredModel

    name = EMBEDDING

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
    """A base model's logits for all the questions, concatenated."""

    origin: StoredModel
    model: StoredModel
    questions: Sequence[Question]

    name = BASE

    @property
    def cost(self) -> int:
        return parameter_count(self.model)

    def read(self, loaded: LocalModel, texts: Sequence[Text]) -> list[Reading | OllayaError]:
        job = Job(str(self.model.name), "", self.questions, overflow=Overflow.SELECT)
        jobs = [evolve(job, state=in_key_order(t.state), images=t.rows[0].images) for t in texts]
        return [
            each
            if isinstance(each, OllayaError)
            else Reading(np.concatenate([logits.values for logits in each.question_logits]))
            for each in loaded.evaluate_many(jobs)
        ]

    def description(self) -> Description:
        networks = self.model.networks.items()
        components = {BASE_PREFIX + name: Component.of(network) for name, network in networks}
        return Description({"base": self.model.decision}, components)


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


def _base_reader(
    origin: StoredModel,
    base: StoredModel,
    encoder: StoredModel,
    questions: Sequence[Question],
    has_photos: bool,
) -> BaseReader:
    _require_usable(base, has_photos)
    if not base.is_built_here or base.config.family == "taught":
        raise InvalidInput(
            f"{base.name} cannot be a base, as a router, a GGUF and a taught model "
            "cannot; use duo:en or duo:multilingual"
        )
    base.layout.check_questions(str(base.name), questions)
    # A taught model has one set of parameters, which is its encoder's.
    model = _with_layers(base, as_base(base.decision), encoder.documents[Kind.PARAMS])
    return BaseReader(origin, model, questions)


def _require_usable(model: StoredModel, has_photos: bool) -> None:
    if model.fallback:
        raise InvalidInput(
            f"{model.name} has a fallback, which a taught model cannot hold; teach on the "
            "model that it was made from, then give the taught one a FALLBACK"
        )
    if has_photos and not model.max_images:
        raise InvalidInput(f"the rows are photos, and {model.name} reads only text")


def _base_inside(store: ModelStore, taught: StoredModel, progress: Progress) -> StoredModel:
    """Return a taught model's base as a model of its own, whatever became of the base's name."""
    # It is not in the store, so its graphs are built through the model that is.
    preparing.prepare(store, taught, progress)
    networks = {
        name.removeprefix(BASE_PREFIX): Component.of(network)
        for name, network in taught.networks.items()
        if name.startswith(BASE_PREFIX)
    }
    arch, files = compose(networks)
    decision = taught.decision["base"]
    config = taught.documents[Kind.CONFIG] | {"family": "base"}
    return Recipe(config, files, {Kind.DECISION: decision, Kind.ARCH: arch}).build(taught.name)[0]


def _with_layers(model: StoredModel, decision: JsonObject, parameters: JsonObject) -> StoredModel:
    layers = {Kind.DECISION.value: decision, Kind.PARAMS.value: parameters}
    return evolve(model, documents=model.documents | layers)


def _encoder_layer(encoder: StoredModel) -> JsonObject:
    """Return the encoder's decision layer. A taught model lends the one that it was taught on."""
    layer = encoder.decision
    if layer["layout"] == "taught-heads-v1":
        return {"layout": "embedding-v1"} | {k: layer[k] for k in ("max_len", "special_tokens")}
    return dict(layer["encoder"]) if layer["layout"] == LAYOUT else layer


def _has_token_table(encoder: StoredModel) -> bool:
    """Whether the encoder's engine can look a text's tokens up without running it."""
    network = encoder.networks[MAIN]
    assert network.architecture
    return isinstance(network.layout, Embedding) and not network.architecture.backbone.is_causal
