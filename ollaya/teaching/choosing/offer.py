"""The readers that a model may have: those that it is given, and those that `teach` can try."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

from ollaya.core.names import STARTER
from ollaya.core.questions import Question
from ollaya.datasets.examples import Example
from ollaya.models import resolve
from ollaya.models.languages import MULTILINGUAL, route_by_script
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import find_or_pull
from ollaya.sources import library
from ollaya.sources.pull import pull
from ollaya.sources.web import Patience, Web
from ollaya.store.progress import Progress
from ollaya.teaching.readers import BaseReader, EncoderReader, base_reader, encoder_reader
from ollaya.teaching.settings import FOREIGN_SHARE, LARGER_ENCODER
from ollaya.util.errors import ModelNotFound, OllayaError

T = TypeVar("T")

_LANGUAGE_SAMPLE = 200
# Teaching can do without these models, so it does not wait a minute for a network that is down.
_SOON_GIVING_UP = Patience(retry_waits=(1,))


def foreign_share(examples: Sequence[Example]) -> float:
    """Return about what share of the rows is not in English."""
    sample = examples[:: 1 + len(examples) // _LANGUAGE_SAMPLE]
    return sum(route_by_script(e.state).key == MULTILINGUAL for e in sample) / len(sample)


class Offer:
    """Fetches the costly readers when they are first wanted, and notes why any was passed over."""

    def __init__(
        self,
        store: ModelStore,
        encoder: EncoderReader,
        questions: Sequence[Question],
        examples: Sequence[Example],
        progress: Progress,
    ) -> None:
        self._store = store
        self._encoder = encoder
        self._questions = questions
        self._progress = progress
        self._is_foreign = foreign_share(examples) >= FOREIGN_SHARE
        # The reasons, by the model's name.
        self.passed_over: dict[str, str] = {}

    @cached_property
    def starter(self) -> BaseReader | None:
        return self._fetched(STARTER, lambda it: base_reader(it, self._encoder, self._questions))

    @cached_property
    def larger_encoder(self) -> EncoderReader | None:
        return self._fetched(LARGER_ENCODER, lambda it: encoder_reader(it, has_photos=False))

    @contextmanager
    def passing_over(self, name: str) -> Iterator[None]:
        """Note an error, such as a lack of network or of memory, and go on without that model."""
        try:
            yield
        except OllayaError as error:
            self.passed_over[name] = str(error)

    def _fetched(self, name: str, reader_of: Callable[[StoredModel], T]) -> T | None:
        if self._is_foreign:
            self.passed_over[name] = "it reads only English"
            return None
        with self.passing_over(name):
            try:
                resolve.find(self._store, name)
            except ModelNotFound:
                self._pull(name)
            return reader_of(find_or_pull(self._store, name, None))
        return None

    def _pull(self, name: str) -> None:
        store = self._store
        parsed = store.settings.name(name)
        if recipe := library.pinned_recipe(parsed):
            size = sum(layer.size for layer in recipe.files if not store.has_blob(layer))
            self._progress.status(f"pulling {name} to try it: {size / 1e6:,.0f} MB")
        pull(store, parsed, self._progress, Web(store.settings, _SOON_GIVING_UP))
