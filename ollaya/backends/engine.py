"""What every engine offers, and how rows are cut into chunks of bounded memory."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from attrs import evolve

from ollaya.layouts.base import Tokenizer
from ollaya.layouts.passes import Outputs, Pass, Row, RowOutput

# Raises `Abandoned` once nobody waits for the result.
CancelCheck = Callable[[], None]


class Engine(Protocol):
    """One loaded network, which turns rows into outputs."""

    @property
    def tokenizer(self) -> Tokenizer | None: ...

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        """Return the outputs of all the passes' rows. The passes have the same images, if any."""

    def close(self) -> None: ...


class WholeRows:
    """The passes' distinct rows with their prefixes' ids put in, for an engine that shares none."""

    def __init__(self, passes: Sequence[Pass]) -> None:
        self._whole = {
            row: evolve(row, ids=[*each.prefix.ids, *row.ids]) if each.prefix.ids else row
            for each in passes
            for row in each.rows
        }
        self.rows = list(self._whole.values())

    def outputs(self, by_whole_row: Mapping[Row, RowOutput], image_tokens: int = 0) -> Outputs:
        """Return the outputs under the rows as the passes gave them."""
        by_row = {row: by_whole_row[whole] for row, whole in self._whole.items()}
        return Outputs(by_row, image_tokens)


def chunks(
    rows: Sequence[Row], most_tokens: int, extra_tokens: int = 0, most_pairs: float = math.inf
) -> Iterator[list[Row]]:
    """Yield rows of like length, at most `most_tokens` when padded. A longer row runs alone.

    `most_pairs` bounds the attention scores, which grow with the square of the length.
    """
    waiting = sorted(rows, key=lambda row: len(row.ids), reverse=True)
    start = 0
    while left := len(waiting) - start:
        length = len(waiting[start].ids) + extra_tokens
        fit = max(1, int(min(most_tokens / length, most_pairs / length**2)))
        # Even shares, since a chunk of a few rows costs nearly as much as a full one.
        count = math.ceil(left / math.ceil(left / fit))
        yield waiting[start : start + count]
        start += count
