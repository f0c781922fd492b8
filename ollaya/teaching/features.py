"""Runs readers on texts, which gives one matrix of features for each. `readers.py` has them."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from ollaya.core.questions import Question
from ollaya.layouts.taught.landmarks import Floats
from ollaya.models.compose import Component
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.batches import batches
from ollaya.pipeline.local import LocalModel
from ollaya.store.progress import Progress
from ollaya.teaching import feature_cache
from ollaya.teaching.texts import Text
from ollaya.util.advice import Message
from ollaya.util.errors import InputTooLong, InvalidInput, InvalidRequest, OllayaError
from ollaya.util.jsontext import JsonObject
from ollaya.util.phrases import count_of

# The readers' names.
EMBEDDING = "embedding"
TOKEN_MEANS = "token means"
BASE = "base"


class Reading(NamedTuple):
    """One text's feature vector, from one reader."""

    # Empty where a reader passes a text over, as that of token means does a long one.
    vector: Floats
    # The text's length, where the reader counts it.
    tokens: int = 0


# By the reader's name, then by the text's key.
KnownReadings = Mapping[str, Mapping[str, Reading]]


class Description(NamedTuple):
    """The decision fields and networks that a reader adds to the stored model."""

    # Fields of its decision layer.
    fields: JsonObject
    networks: Mapping[str, Component]


class Reader(Protocol):
    """Turns states into vectors of one kind."""

    @property
    def name(self) -> str:
        """The key of its matrix in `Features`."""

    @property
    def origin(self) -> StoredModel:
        """The stored model whose weights it borrows."""

    @property
    def model(self) -> StoredModel:
        """That model with the settings that it will have inside the taught one."""

    @property
    def cost(self) -> int:
        """How many parameters run for each state."""

    def read(self, loaded: LocalModel, texts: Sequence[Text]) -> list[Reading | OllayaError]:
        """Return each text's reading or its own error, given its `model`, loaded."""

    def description(self) -> Description: ...


class Matrix(NamedTuple):
    """One reader's readings, with a row for each text."""

    # A text that the reader passed over has zeros.
    vectors: Floats
    tokens: NDArray[np.intp]

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> "Matrix":
        widest = max((each.vector for each in readings), key=len, default=np.empty(0))
        vectors = np.zeros((len(readings), len(widest)), widest.dtype)
        for row, reading in zip(vectors, readings, strict=True):
            row[: len(reading.vector)] = reading.vector
        return cls(vectors, np.array([each.tokens for each in readings], np.intp))


@frozen
class Features:
    """The texts that every reader could read, and each reader's matrix for them."""

    texts: Sequence[Text]
    # By the reader's name.
    matrices: Mapping[str, Matrix]
    warnings: Sequence[Message] = ()

    @property
    def embeddings(self) -> Floats:
        return self.matrices[EMBEDDING].vectors

    def base_logits(self, questions: Sequence[Question]) -> dict[str, Floats]:
        """Return the base's [texts, options] by question id, or nothing without a base."""
        if BASE not in self.matrices:
            return {}
        ends = np.cumsum([len(question.options) for question in questions])
        parts = np.split(self.matrices[BASE].vectors, ends[:-1], axis=1)
        return {question.id: part for question, part in zip(questions, parts, strict=True)}


def extract(
    store: ModelStore,
    readers: Sequence[Reader],
    texts: Sequence[Text],
    progress: Progress,
    *,
    known: KnownReadings | None = None,
    cache_for: Path | None = None,
) -> Features:
    """Return the texts' features. A text that is too long, or a bad photo, is skipped.

    The embeddings of the file `cache_for` are cached, so that a second start is quick.
    """
    found: dict[str, dict[Text, Reading]] = {}
    skipped: list[str] = []
    with closing(_OneModel(store)) as models:
        for reader in readers:
            by_key = dict((known or {}).get(reader.name, {}))
            cache = None
            if cache_for and reader.name == EMBEDDING:
                cache = feature_cache.path_for(store, reader.model, cache_for)
                cached = feature_cache.load(cache)
                by_key = {key: Reading(cached[key]) for key in cached} | by_key
            own = {text: by_key[text.key] for text in texts if text.key in by_key}
            new = _read(reader, models, [t for t in texts if t not in own], skipped, progress)
            own |= new
            texts = [text for text in texts if text in own]
            if cache and any(text.key for text in new):
                feature_cache.save(
                    cache, {text.key: own[text].vector for text in texts if text.key}
                )
            found[reader.name] = own
    matrices = {name: Matrix.of([own[text] for text in texts]) for name, own in found.items()}
    warnings = [f"skipped {count_of(len(skipped), 'row')}, such as {skipped[0]}"] if skipped else []
    return Features(texts, matrices, warnings)


class _OneModel:
    """Holds one loaded model at a time, so that readers of the same network share a load."""

    def __init__(self, store: ModelStore) -> None:
        self._store = store
        self._loaded: LocalModel | None = None

    def get(self, model: StoredModel) -> LocalModel:
        if not self._loaded or self._loaded.model is not model:
            self.close()
            self._loaded = LocalModel(self._store, model)
        return self._loaded

    def close(self) -> None:
        if self._loaded:
            self._loaded.close()


def _read(
    reader: Reader, models: _OneModel, texts: Sequence[Text], skipped: list[str], progress: Progress
) -> dict[Text, Reading]:
    """Return the readings of the texts that can be read, and add the others' rows to `skipped`."""
    readings: dict[Text, Reading] = {}
    # A reader that runs no network is over before a bar could show.
    shown = progress if reader.cost else Progress()
    doing = "encoding" if reader.name == EMBEDDING else str(reader.model.name)
    done = 0
    if texts:
        shown.count(doing, done, len(texts))
    for batch in batches(texts, lambda text: text.size):
        for text, result in zip(batch, reader.read(models.get(reader.model), batch), strict=True):
            is_bad_photo = isinstance(result, InvalidRequest) and not result.issues[0].loc
            if isinstance(result, InputTooLong) or is_bad_photo:
                skipped += (f"{row.where}: {result}" for row in text.rows)
            elif isinstance(result, OllayaError):
                raise InvalidInput(f"{text.rows[0].where if text.rows else 'an option'}: {result}")
            else:
                readings[text] = result
        done += len(batch)
        shown.count(doing, done, len(texts))
    return readings
