"""Rows that are read in a thread, so that whoever answers them knows if more are waiting."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from ollaya.pipeline.batches import MOST_BYTES, MOST_ROWS

T = TypeVar("T")


class Arrivals(Generic[T]):
    """The rows in order. Only a few batches are read ahead, so a slow taker slows the source."""

    def __init__(self, rows: Iterable[T], size_of: Callable[[T], int]) -> None:
        self._changed = threading.Condition()
        # The thread fills the first. It becomes the second whole, which spares a lock for each row.
        self._read = deque[T]()
        self._taken = deque[T]()
        self._read_bytes = 0
        self._has_ended = False
        self._error: BaseException | None = None
        threading.Thread(target=self._fill, args=(rows, size_of), daemon=True).start()

    def is_waiting(self) -> bool:
        """Whether the next row is here."""
        return bool(self._taken or self._read)

    def __iter__(self) -> Iterator[T]:
        while self._take():
            while self._taken:
                yield self._taken.popleft()
        if self._error:
            raise self._error

    def _take(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._read or self._has_ended)
            self._taken = self._read
            self._read = deque()
            self._read_bytes = 0
            self._changed.notify()
        return bool(self._taken)

    def _fill(self, rows: Iterable[T], size_of: Callable[[T], int]) -> None:
        try:
            for row in rows:
                with self._changed:
                    self._changed.wait_for(self._has_room)
                    self._read.append(row)
                    self._read_bytes += size_of(row)
                    self._changed.notify()
        except Exception as error:
            self._error = error
        with self._changed:
            self._has_ended = True
            self._changed.notify()

    def _has_room(self) -> bool:
        return len(self._read) < 2 * MOST_ROWS and self._read_bytes < 2 * MOST_BYTES
