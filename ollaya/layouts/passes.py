"""How a layout gets work done without knowing an engine.

A layout's `decide` is a generator. It yields a `Pass`, rows for one network, and is sent that
pass's `Outputs`. It may do so any number of times before it returns.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from attrs import frozen

from ollaya.util.errors import OllayaError

T = TypeVar("T")
# One row's share of each of the layout's `outputs`.
RowOutput = Sequence[Sequence[float]]


@frozen(eq=False)
class Row:
    """One input of a network. The very same object, given twice in a pass, is computed once."""

    ids: list[int]
    # Whether it lacks some of the state.
    truncated: bool = False
    # In a pair of texts, the place from which tokens have the second type.
    second_text: int | None = None

    @property
    def token_types(self) -> list[int]:
        first = len(self.ids) if self.second_text is None else self.second_text
        return [0] * first + [1] * (len(self.ids) - first)


@frozen(eq=False, kw_only=True)
class MarkedRow(Row):
    """For a network that scores each option at a token of its own, as Laya's does."""

    markers: Sequence[int]
    # The place of the question's type in `QUESTION_TYPES`.
    kind: int


@frozen(eq=False, kw_only=True)
class PromptRow(Row):
    """For a language model, which is read at the token that it would write next."""

    # The tokens whose logits are wanted.
    labels: Sequence[int]
    # How many leading ids are the same for every question, and so need computing only once.
    shared: int


@frozen(eq=False, kw_only=True)
class ImageRow(Row):
    """For a network that reads one of its pass's images, and no tokens."""

    place: int


@frozen(eq=False, kw_only=True)
class SeeingRow(Row):
    """An id of `~n` stands for the nth of these embeddings, which are given end to end."""

    vectors: Sequence[float]


class Images(NamedTuple):
    encoded: Sequence[str] = ()
    # llama.cpp: the prompt up to the last image.
    prompt: str = ""


class Pass(NamedTuple):
    network: str
    # Read once. Make it lazy, so that a request past a limit is refused before it is laid out.
    rows: Iterable[Row]
    images: Images = Images()
    # The layout keeps these outputs for later jobs. They are left out of `usage`, which would
    # otherwise depend on the requests that came before.
    is_kept: bool = False


class Outputs(NamedTuple):
    # It may hold other jobs' rows too.
    by_row: Mapping[Row, RowOutput]
    # What the images added to each row.
    image_tokens: int = 0


Steps = Generator[Pass, Outputs, T]


def side_by_side(all_steps: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Runs generators together, merging the passes that differ only in their rows."""
    results: dict[int, T] = {}
    waiting: dict[int, Pass] = {}

    def advance(place: int, resume: Callable[[Any], Pass], value: object) -> None:
        try:
            waiting[place] = resume(value)
        except StopIteration as done:
            results[place] = done.value

    for place, steps in enumerate(all_steps):
        advance(place, steps.send, None)
    while waiting:
        kind = next(iter(waiting.values()))._replace(rows=())
        alike = [place for place, asked in waiting.items() if asked._replace(rows=()) == kind]
        rows = chain.from_iterable([waiting.pop(place).rows for place in alike])
        try:
            outputs = yield kind._replace(rows=rows)
        except OllayaError as error:
            for place in alike:
                advance(place, all_steps[place].throw, error)
        else:
            for place in alike:
                advance(place, all_steps[place].send, outputs)
    return [results[place] for place in range(len(all_steps))]


def on_network(network: str, steps: Steps[T]) -> Steps[T]:
    """The steps of a layout with one network, as part of a model that has several."""
    return _altered(steps, lambda asked: asked._replace(network=network))


def under_prefix(prefix: str, steps: Steps[T]) -> Steps[T]:
    """The steps of a whole model's layout, as part of a model whose networks include its own."""
    return _altered(steps, lambda asked: asked._replace(network=prefix + asked.network))


def watching(steps: Steps[T], note: Callable[[Row], None]) -> Steps[T]:
    """The same steps, with `note` called on each row that counts as `usage`, as it is read."""

    def noted(rows: Iterable[Row]) -> Iterator[Row]:
        seen = set()
        for row in rows:
            if row not in seen:
                seen.add(row)
                note(row)
            yield row

    return _altered(steps, lambda p: p if p.is_kept else p._replace(rows=noted(p.rows)))


def _altered(steps: Steps[T], alter: Callable[[Pass], Pass]) -> Steps[T]:
    try:
        asked = next(steps)
        while True:
            asked = steps.send((yield alter(asked)))
    except StopIteration as done:
        result: T = done.value
        return result
