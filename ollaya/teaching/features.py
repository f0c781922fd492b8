"""Runs readers on texts, which gives one matrix of features for each. `readers.py` has them."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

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
# Fewer new readings are quicker to make again than a cache is to write.
_FEWEST_TO_CACHE = 8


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

    @property
    def cache_key(self) -> object:
        """What its readings depend on beside its `model`, or None if they are not cached."""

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


class Extractor:
    """Has readers read texts, each text once. It holds one model at a time, until it is closed.

    What is read of the file `cache_for` is cached, so that a second start is quick.
    """

    def __init__(
        self,
        store: ModelStore,
        progress: Progress,
        *,
        known: KnownReadings | None = None,
        cache_for: Path | None = None,
    ) -> None:
        self.progress = progress
        self._store = store
        self._known = known or {}
        self._cache_for = cache_for
        self._loaded: LocalModel | None = None
        self._turn = threading.RLock()
        # By the reader, then by a text's key. An option's name has none, and stands for itself.
        self._found: dict[str, dict[str | Text, Reading]] = {}
        self._faults: dict[str, dict[Text, OllayaError]] = defaultdict(dict)
        self._seconds: dict[str, float] = defaultdict(float)
        self._counts = Counter[str]()

    def features(self, readers: Sequence[Reader], texts: Sequence[Text]) -> Features:
        """Return the texts' features. A text that is too long, or a bad photo, is skipped."""
        skipped: list[str] = []
        for reader in readers:
            self._read(reader, texts)
            faults = self._faults[_id(reader)]
            skipped += (f"{row.where}: {faults[t]}" for t in texts if t in faults for row in t.rows)
            texts = [text for text in texts if text not in faults]
        matrices = {reader.name: self.matrix(reader, texts) for reader in readers}
        warning = skipped and f"skipped {count_of(len(skipped), 'row')}, such as {skipped[0]}"
        return Features(texts, matrices, [warning] if warning else [])

    def matrix(self, reader: Reader, texts: Sequence[Text]) -> Matrix:
        """Return the texts' readings. One that cannot be read is passed over."""
        found = self._read(reader, texts)
        nothing = Reading(np.empty(0, np.float32))
        return Matrix.of([found.get(text.key or text, nothing) for text in texts])

    def seconds_a_text(self, reader: Reader) -> float | None:
        """Return how long the reader took for a text in bulk, if it had any to read."""
        count = self._counts[_id(reader)]
        return self._seconds[_id(reader)] / count if count else None

    def loaded(self, model: StoredModel) -> LocalModel:
        if not self._loaded or self._loaded.model is not model:
            self.close()
            self._loaded = LocalModel(self._store, model)
        return self._loaded

    def close(self) -> None:
        if self._loaded:
            self._loaded.close()
        self._loaded = None

    def _read(self, reader: Reader, texts: Sequence[Text]) -> Mapping[str | Text, Reading]:
        """Read those of the texts that are new to the reader, and return all that it has read."""
        with self._turn:
            cache = None
            if self._cache_for and reader.cache_key is not None:
                cache = feature_cache.path_for(
                    self._store, reader.model, reader.cache_key, self._cache_for
                )
            if _id(reader) not in self._found:
                cached = feature_cache.load(cache) if cache else {}
                self._found[_id(reader)] = {key: Reading(cached[key]) for key in cached}
                self._found[_id(reader)].update(self._known.get(reader.name, {}).items())
            found = self._found[_id(reader)]
            faults = self._faults[_id(reader)]
            new = [t for t in texts if (t.key or t) not in found and t not in faults]
            self._run(reader, new)
            if cache and sum(bool(text.key) for text in new) >= _FEWEST_TO_CACHE:
                keys = [text.key for text in texts if text.key in found]
                vectors = Matrix.of([found[key] for key in keys]).vectors
                feature_cache.save(cache, keys, vectors)
            return found

    def _run(self, reader: Reader, texts: Sequence[Text]) -> None:
        # A reader that runs no network is over before a bar could show.
        shown = self.progress if reader.cost else Progress()
        is_first = reader.name == EMBEDDING and next(iter(self._found)) == _id(reader)
        doing = "encoding" if is_first else str(reader.model.name)
        done = 0
        if texts:
            shown.count(doing, done, len(texts))
        for batch in batches(texts, lambda text: text.size):
            loaded = self.loaded(reader.model)
            started = time.perf_counter()
            results = reader.read(loaded, batch)
            self._seconds[_id(reader)] += time.perf_counter() - started
            self._counts[_id(reader)] += len(batch)
            for text, result in zip(batch, results, strict=True):
                is_bad_photo = isinstance(result, InvalidRequest) and not result.issues[0].loc
                if not isinstance(result, OllayaError):
                    self._found[_id(reader)][text.key or text] = result
                elif isinstance(result, InputTooLong) or is_bad_photo:
                    self._faults[_id(reader)][text] = result
                else:
                    where = text.rows[0].where if text.rows else "an option"
                    raise InvalidInput(f"{where}: {result}")
            done += len(batch)
            shown.count(doing, done, len(texts))


def _id(reader: Reader) -> str:
    return f"{reader.name} of {reader.model.name}"
