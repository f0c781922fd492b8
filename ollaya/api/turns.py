"""Blocking work for asyncio's and trio's tasks, done in turn on one thread."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


class Turns:
    """A queue of work with a thread of its own. A task that waits its turn holds no thread."""

    def __init__(self) -> None:
        # By process, as a forked child has none of its parent's threads.
        self._executors: dict[int, ThreadPoolExecutor] = {}

    async def run(self, work: Callable[[], T]) -> T:
        """Return the work's result. A cancelled task's work that has not begun is dropped."""
        import asyncio

        if (process := os.getpid()) not in self._executors:
            self._executors[process] = ThreadPoolExecutor(1, "ollaya")
        future = self._executors[process].submit(work)
        try:
            if _is_under_asyncio():
                return await asyncio.wrap_future(future)
            return await _under_trio(future)
        finally:
            future.cancel()


async def _under_trio(future: Future[T]) -> T:
    import trio

    done = trio.Event()
    token = trio.lowlevel.current_trio_token()

    def wake(_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    future.add_done_callback(wake)
    await done.wait()
    return future.result()


def _is_under_asyncio() -> bool:
    import asyncio

    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False
