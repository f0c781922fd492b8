"""Cuts a stream of rows into batches that grow for as long as each is answered quickly."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from ollaya.util import limits

T = TypeVar("T")

# A slow model still shows progress, and an interrupted run loses little.
_SECONDS = 2.0
MOST_ROWS = 512
MOST_BYTES = 2 * limits.MIB


def batches(
    rows: Iterable[T],
    size_of: Callable[[T], int],
    most_rows: int = MOST_ROWS,
    is_waiting: Callable[[], bool] = lambda: True,
) -> Iterator[list[T]]:
    """Yield the rows in batches, sized by how long the caller took over the last one.

    A batch also ends where no further row `is_waiting`.
    """
    batch: list[T] = []
    wanted = 1
    size = 0
    for row in rows:
        batch.append(row)
        size += size_of(row)
        if len(batch) >= wanted or size >= MOST_BYTES or not is_waiting():
            started = time.monotonic()
            yield batch
            pace = len(batch) / max(time.monotonic() - started, 1e-6)
            wanted = max(1, int(min(4 * len(batch), pace * _SECONDS, most_rows, MOST_ROWS)))
            batch = []
            size = 0
    if batch:
        yield batch
