"""The daemon's end of a worker process."""

import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from ollaya.runner.messages import Failed, Log
from ollaya.runner.pipes import Ended, Pipes, open_child
from ollaya.util.errors import InferenceFailed, error_from_json
from ollaya.util.jsontext import JsonObject
from ollaya.worker import orders

log = logging.getLogger("ollaya")

OnLine = Callable[[JsonObject], Awaitable[None]]


async def unheard(line: JsonObject) -> None:
    """Drop a line of progress."""


class WorkerProcess:
    """A worker, which takes one order at a time."""

    def __init__(self, pipes: Pipes) -> None:
        self._pipes = pipes
        # Set while an order has no reply, and so for good if one was cancelled or the child died.
        self.owes_reply = False

    async def wait_for_exit(self) -> None:
        await self._pipes.process.wait()

    async def ask(self, order: orders.Order, on_line: OnLine = unheard) -> JsonObject:
        """Return the order's result, or raise its error. `on_line` gets its progress."""
        self.owes_reply = True
        try:
            await self._pipes.send(orders.encode(order))
            while True:
                match orders.decode(await self._pipes.next_line()):
                    case orders.Advanced(line):
                        await on_line(line)
                    case Log(text):
                        log.error("a worker hit a bug:\n%s", text)
                    case orders.Done(result):
                        self.owes_reply = False
                        return result
                    case Failed(error):
                        self.owes_reply = False
                        raise error_from_json(error)
        except Ended:
            ending = await self._pipes.kill()
            raise InferenceFailed(f"the worker's process {ending}; try again") from None


@asynccontextmanager
async def open_worker() -> AsyncIterator[WorkerProcess]:
    async with open_child([sys.executable, "-P", "-m", "ollaya.worker"], "the work") as process:
        yield WorkerProcess(Pipes(process))
