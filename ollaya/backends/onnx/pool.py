"""Chooses how a graph's chunks share the CPU's threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from ollaya.backends.engine import CancelCheck
from ollaya.backends.onnx import graph_cache
from ollaya.backends.onnx.session import Session
from ollaya.core.hardware import Device
from ollaya.layouts.passes import Row
from ollaya.util import limits

T = TypeVar("T")

# Each session packs a copy of the weights, so only a small graph can afford a second.
_SMALL_GRAPH_BYTES = 32 * limits.MIB
# Below this, waking another thread for each operation costs more than it saves.
_FEW_TOKENS = 96


class GraphPool:
    """The sessions of one graph, and the choice of which runs a chunk.

    Half of a small graph's time is operations that one thread runs, while the others wait. So its
    chunks run side by side, a thread each, whenever there are enough of them.
    """

    def __init__(self, folder: Path, device: Device, threads: int, *, has_many_rows: bool) -> None:
        """Open the graph.

        `has_many_rows` says that nearly every request brings several short rows.
        """
        self._graph = folder / graph_cache.GRAPH_FILE
        self._device = device
        self._threads = threads
        self.is_small = (folder / graph_cache.WEIGHTS_FILE).stat().st_size <= _SMALL_GRAPH_BYTES
        # A larger graph then has no session for two threads, which costs a lone row little.
        is_worth_it = self.is_small or (has_many_rows and threads == 2)
        self._splits = is_worth_it and threads > 1 and not device.is_gpu
        self._first = Session(self._graph, device, 1 if self._splits else threads, ours=True)
        self.inputs = self._first.inputs

    def run(
        self,
        chunks: Sequence[list[Row]],
        work: Callable[[Session, list[Row]], T],
        check: CancelCheck,
    ) -> Iterator[T]:
        has_both = self._splits and self.is_small
        if self._splits and not has_both:
            # Alternate rows are alike in length, so the two halves end together.
            chunks = [half for chunk in chunks for half in (chunk[::2], chunk[1::2]) if half]
        if self._splits and len(chunks) >= (2 * self._threads if has_both else 2):
            yield from self._side_by_side(chunks, work, check)
            return
        for chunk in chunks:
            check()
            is_large = sum(len(row.ids) for row in chunk) > _FEW_TOKENS
            yield work(self._together if has_both and is_large else self._first, chunk)

    @cached_property
    def _together(self) -> Session:
        return Session(self._graph, self._device, self._threads, ours=True)

    def _side_by_side(
        self,
        chunks: Sequence[list[Row]],
        work: Callable[[Session, list[Row]], T],
        check: CancelCheck,
    ) -> Iterator[T]:
        running = deque[Future[T]]()
        with ThreadPoolExecutor(self._threads) as pool:
            for chunk in chunks:
                check()
                running.append(pool.submit(work, self._first, chunk))
                if len(running) > self._threads:
                    yield running.popleft().result()
            yield from (future.result() for future in running)
