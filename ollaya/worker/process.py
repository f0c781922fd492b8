"""The daemon's end of a worker process."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from ollaya.runner.pipes import Ended, Pipes, open_child
from ollaya.util.errors import InferenceFailed, OllayaError
from ollaya.util.jsontext import JsonObject
from ollaya.worker import orders

OnLine = Callable[[JsonObject], Awaitable[None]]


async def ignore_progress(line: JsonObject) -> None:
    """Drop a line of progress."""


class WorkerProcess:
    """A worker, which takes one order at a time."""

    def __init__(self, pipes: Pipes[orders.Message]) -> None:
        self._pipes = pipes
        # Set while an order has no reply, and so for good if one was cancelled or the child died.
        self.owes_reply = False

    async def wait_for_exit(self) -> None:
        await self._pipes.process.wait()

    async def ask(self, order: orders.Order, on_line: OnLine = ignore_progress) -> JsonObject:
        """Return the order's result, or raise its error. `on_line` gets its progress."""
        self.owes_reply = True
        try:
            await self._pipes.send(orders.codec.encode(order))
            while not isinstance(reply := await self._pipes.reply(), orders.Done):
                if isinstance(reply, orders.ProgressLine):
                    await on_line(reply.line)
        except OllayaError:
            self.owes_reply = False
            raise
        except Ended:
            ending = await self._pipes.kill()
            raise InferenceFailed(f"the worker's process {ending}; try again") from None
        self.owes_reply = False
        return reply.result


@asynccontextmanager
async def open_worker() -> AsyncIterator[WorkerProcess]:
    async with open_child([sys.executable, "-P", "-m", "ollaya.worker"], "the work") as process:
        yield WorkerProcess(Pipes(process, orders.codec))
