"""How a layout gets work done without knowing an engine.

A layout's `decide` is a generator. It yields a `Pass`, rows for one network, and is sent that
pass's `Outputs`. It may do so any number of times before it returns.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar, cast

from attrs import frozen

from ollaya.util.errors import OllayaError

T = TypeVar("T")
Item = TypeVar("Item")
Yielded = TypeVar("Yielded")
# One row's share of each of the layout's `outputs`.
RowOutput = Sequence[Sequence[float]]


@frozen(eq=False)
class Row:
    """One input of a network. The very same object, given twice in a pass, is computed once."""

    ids: list[int]
    # Whether it lacks some of the state.
    truncated: bool = False
    # In a pair of texts, the index from which tokens have the second type.
    second_text: int | None = None

    @property
    def token_types(self) -> list[int]:
        first = len(self.ids) if self.second_text is None else self.second_text
        return [0] * first + [1] * (len(self.ids) - first)


@frozen(eq=False, kw_only=True)
class MarkedRow(Row):
    """A row for a network that scores each option at a token of its own, as Laya's does."""

    markers: Sequence[int]
    # The index of the question's type in `QUESTION_TYPES`.
    kind: int


@frozen(eq=False, kw_only=True)
class PromptRow(Row):
    """A row for a language model, which is read at the token that it would write next."""

    # The tokens whose logits are wanted.
    labels: Sequence[int]


@frozen(eq=False, kw_only=True)
class ImageRow(Row):
    """A row for a network that reads one of its pass's images, and no tokens."""

    image_index: int


class Prefix(NamedTuple):
    """What comes before every row of a pass. An engine that can do so computes it only once."""

    ids: Sequence[int] = ()
    # In base64. They come before the ids.
    images: Sequence[str] = ()
    # llama.cpp: the prompt up to the last image, which holds no text of the user's.
    image_prompt: str = ""
    # An id of `~n` stands for the nth of these embeddings. Each item has one image's, end to end,
    # and is shared by all the jobs that have that image.
    vectors: Sequence[Sequence[float]] = ()
    # The lines and columns of an image's vectors, for a network that tells them apart.
    image_cells: tuple[int, int] | None = None


class Pass(NamedTuple):
    """Some rows for one network."""

    network: str
    # Read once. Make it lazy, so that a request past a limit is refused before it is laid out.
    rows: Iterable[Row]
    prefix: Prefix = Prefix()
    # The layout keeps these outputs for later jobs. They are left out of `usage`, which would
    # otherwise depend on the requests that came before.
    is_cached: bool = False
    # Each row's one output is then the mean of its tokens' vectors, and the network does not run.
    is_lookup: bool = False
    # In place of a network: a function that takes the items of all waiting jobs. See `batched`.
    compute: Callable[[list[Any]], Sequence[Any]] | None = None


class Outputs(NamedTuple):
    """A network's outputs for the rows of a pass."""

    # It may hold other jobs' rows too.
    by_row: Mapping[Row, RowOutput]
    # What the images added to each row.
    image_tokens: int = 0


Steps = Generator[Pass, Outputs, T]


@frozen(eq=False, kw_only=True)
class ItemRow(Row):
    """One job's argument for a pass's `compute`."""

    item: Any


def batched(compute: Callable[[list[Item]], Sequence[T]], item: Item) -> Steps[T]:
    """Return `compute`'s result for the item. It is called once for all the jobs of a batch."""
    row = ItemRow([], item=item)
    outputs = yield Pass("", [row], compute=compute)
    return cast(T, outputs.by_row[row])


def computed(passes: Sequence[Pass]) -> Outputs:
    """Return the outputs of passes that share one `compute`."""
    compute = passes[0].compute
    assert compute
    rows = [cast(ItemRow, row) for asked in passes for row in asked.rows]
    return Outputs(dict(zip(rows, compute([row.item for row in rows]), strict=True)))


def interleaved(
    all_steps: Sequence[Steps[T]], group_of: Callable[[Pass], object]
) -> Generator[list[Pass], Outputs, list[T]]:
    """Run generators together. Yield the waiting passes of one group at a time."""
    results: dict[int, T] = {}
    waiting: dict[int, Pass] = {}

    def advance(index: int, resume: Callable[[Any], Pass], value: object) -> None:
        try:
            waiting[index] = resume(value)
        except StopIteration as done:
            results[index] = done.value

    for index, steps in enumerate(all_steps):
        advance(index, steps.send, None)
    while waiting:
        group = group_of(next(iter(waiting.values())))
        alike = [index for index, asked in waiting.items() if group_of(asked) == group]
        try:
            outputs = yield [waiting.pop(index) for index in alike]
        except OllayaError as error:
            for index in alike:
                advance(index, all_steps[index].throw, error)
        else:
            for index in alike:
                advance(index, all_steps[index].send, outputs)
    return [results[index] for index in range(len(all_steps))]


def side_by_side(all_steps: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Run generators together as one, merging the passes that differ only in their rows."""

    def merged(passes: list[Pass]) -> Pass:
        return passes[0]._replace(rows=chain.from_iterable(each.rows for each in passes))

    return altered(interleaved(all_steps, lambda asked: asked._replace(rows=())), merged)


def watching(steps: Steps[T], note: Callable[[int], None]) -> Steps[T]:
    """Return the same steps, which tell `note` the length of each row that counts as `usage`."""

    def noted(asked: Pass) -> Iterator[Row]:
        seen = set()
        for row in asked.rows:
            if row not in seen:
                seen.add(row)
                note(len(asked.prefix.ids) + len(row.ids))
            yield row

    return altered(
        steps, lambda asked: asked if asked.is_cached else asked._replace(rows=noted(asked))
    )


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def common_start(lines: Sequence[Sequence[int]]) -> Sequence[int]:
    """Return the ids that all lines start with, leaving each at least one of its own."""
    return lines[0][: min(min(common_length(lines[0], ids), len(ids) - 1) for ids in lines)]


def altered(steps: Generator[Yielded, Outputs, T], alter: Callable[[Yielded], Pass]) -> Steps[T]:
    """Return the same steps, with `alter` applied to whatever they yield."""
    try:
        asked = next(steps)
        while True:
            asked = steps.send((yield alter(asked)))
    except StopIteration as done:
        result: T = done.value
        return result
