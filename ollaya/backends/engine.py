"""What every engine offers, and how rows are cut into chunks of bounded memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from ollaya.layouts.base import Tokenizer
from ollaya.layouts.passes import Images, Outputs, Row

# Raises `Abandoned` once nobody waits for the result.
Check = Callable[[], None]


class Engine(Protocol):
    @property
    def tokenizer(self) -> Tokenizer | None: ...

    def run(self, rows: Sequence[Row], images: Images, check: Check) -> Outputs: ...

    def close(self) -> None: ...


def chunks(
    rows: Sequence[Row], most_tokens: int, extra_tokens: int = 0, most_pairs: float = math.inf
) -> Iterator[list[Row]]:
    """Rows of like length, at most `most_tokens` when padded. A longer row runs alone.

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
