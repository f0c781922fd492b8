"""Pulls and creates: each runs in a thread, and any number of clients may follow it."""

import math
from collections.abc import Awaitable, Callable, Hashable

import trio

from ollaya.store.progress import Progress
from ollaya.util.jsontext import JsonObject


class _Operation:
    def __init__(self) -> None:
        token = trio.lowlevel.current_trio_token()
        self.progress = Progress(lambda line: token.run_sync_soon(self.publish, line))
        # Of a blob's progress only the latest line is kept, so a slow client skips the rest.
        self.lines: list[JsonObject] = []
        self.changed = trio.Event()
        self.followers = 0
        self.ended = False
        self.failure: Exception | None = None

    def publish(self, line: JsonObject | None = None) -> None:
        if (
            line
            and self.lines
            and "digest" in line
            and line["digest"] == self.lines[-1].get("digest")
        ):
            self.lines[-1] = line
        elif line:
            self.lines.append(line)
        self.changed.set()
        self.changed = trio.Event()


class Operations:
    """The pulls and creates that are running."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._running: dict[Hashable, _Operation] = {}
        self._threads = trio.CapacityLimiter(math.inf)

    async def follow(
        self,
        key: Hashable,
        work: Callable[[Progress], None],
        on_line: Callable[[JsonObject], Awaitable[None]],
    ) -> None:
        """Join the operation under `key`, or start `work`. It stops with its last follower."""
        operation = self._running.get(key)
        if not operation or operation.ended:
            operation = self._running[key] = _Operation()
            self._nursery.start_soon(self._run, operation, work)
        operation.followers += 1
        try:
            await _relay(operation, on_line)
        finally:
            operation.followers -= 1
            if not operation.followers:
                operation.progress.abandon()
                if self._running.get(key) is operation:
                    del self._running[key]

    async def _run(self, operation: _Operation, work: Callable[[Progress], None]) -> None:
        try:
            await trio.to_thread.run_sync(
                work, operation.progress, abandon_on_cancel=True, limiter=self._threads
            )
        except Exception as error:
            operation.failure = error
        operation.ended = True
        operation.publish()


async def _relay(operation: _Operation, on_line: Callable[[JsonObject], Awaitable[None]]) -> None:
    index = 0
    sent = None
    while True:
        if operation.lines and operation.lines[index] is not sent:
            sent = operation.lines[index]
            await on_line(sent)
        elif index + 1 < len(operation.lines):
            index += 1
        elif operation.failure:
            raise operation.failure
        elif operation.ended:
            return
        else:
            await operation.changed.wait()
