"""The daemon's end of a runner process."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import trio

from ollaya.core.hardware import Placement
from ollaya.core.jobs import RawResult
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.runner import children
from ollaya.runner.messages import (
    Building,
    Cancel,
    Evaluated,
    Load,
    Loaded,
    ModelRef,
    Ping,
    codec,
)
from ollaya.runner.pipes import Ended, Pipes, open_child
from ollaya.util import machine
from ollaya.util.errors import Abandoned, InferenceFailed, ModelLoadFailed, OllayaError

# How long a runner may take to notice that its client has left, before it is replaced.
STOP_SECONDS = 30
# One that shows no progress is replaced too. Pings are counted rather than timed, so that a pause
# of the whole machine is not held against it.
PING_SECONDS = 5
MISSED_PINGS = 6


class Runner(Protocol):
    """A loaded model in another process, as the scheduler sees it."""

    placement: Placement

    @property
    def is_alive(self) -> bool: ...

    async def memory(self) -> machine.ProcessMemory: ...

    async def evaluate(self, job: bytes, wanted: trio.CancelScope) -> list[RawResult | OllayaError]:
        """Return the results of an encoded `Evaluate`.

        Raise `Abandoned` if `wanted` is cancelled.
        """

    async def wait_for_exit(self) -> None: ...


class _Stalled(Exception):
    pass


class RunnerProcess:
    """A `Runner` in a child process."""

    placement: Placement

    def __init__(self, process: trio.Process, name: str) -> None:
        self._process = process
        self._name = name
        self._pipes = Pipes(process, codec)

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    async def memory(self) -> machine.ProcessMemory:
        # On macOS this runs another program.
        return await trio.to_thread.run_sync(machine.process_memory, self._process.pid)

    async def wait_for_exit(self) -> None:
        await self._process.wait()

    async def load(self, store: ModelStore, model: StoredModel) -> None:
        timeout = remaining = store.settings.load_timeout
        try:
            with trio.move_on_after(timeout) as loading:
                await self._send(codec.encode(Load(ModelRef.of(store, model))))
                while not isinstance(reply := await self._pipes.reply(), Loaded):
                    # Building a graph on a slow card is not a load that hangs.
                    if reply == Building(True):
                        remaining = loading.relative_deadline
                        loading.deadline = math.inf
                    elif reply == Building(False):
                        loading.relative_deadline = remaining
                self.placement = reply.placement
                return
        except (Ended, _Stalled):
            raise ModelLoadFailed(
                f"the process of {model.name} {await self._pipes.kill()} while loading"
            ) from None
        raise ModelLoadFailed(
            f"{model.name} did not load within {timeout:g} s; raise OLLAYA_LOAD_TIMEOUT"
        )

    async def evaluate(self, job: bytes, wanted: trio.CancelScope) -> list[RawResult | OllayaError]:
        try:
            await self._send(job)
            with wanted:
                return await self._result()
            with trio.move_on_after(STOP_SECONDS) as stopping, suppress(OllayaError, Abandoned):
                await self._send(codec.encode(Cancel()))
                await self._result()
            if stopping.cancelled_caught:
                await self._pipes.kill()
            raise Abandoned
        except Ended:
            problem = await self._pipes.kill()
        except _Stalled:
            await self._pipes.kill()
            problem = f"made no progress for {PING_SECONDS * MISSED_PINGS} s and was replaced"
        raise InferenceFailed(f"the process of {self._name} {problem}; try again")

    async def _result(self) -> list[RawResult | OllayaError]:
        missed = 0
        while True:
            with trio.move_on_after(PING_SECONDS) as silence:
                if isinstance(reply := await self._pipes.reply(), Evaluated):
                    return reply.results
                if isinstance(reply, Loaded):
                    self.placement = reply.placement
            missed = missed + 1 if silence.cancelled_caught else 0
            if missed == MISSED_PINGS:
                raise _Stalled
            if missed:
                await self._send(codec.encode(Ping()))

    async def _send(self, data: bytes) -> None:
        """Write to the child, or raise if it has ended or stalled.

        A thread of the child does nothing but read, so a full pipe means that it is stopped.
        """
        try:
            with trio.fail_after(PING_SECONDS * MISSED_PINGS):
                await self._pipes.send(data)
        except trio.TooSlowError:
            raise _Stalled from None


@asynccontextmanager
async def open_runner(store: ModelStore, model: StoredModel) -> AsyncIterator[Runner]:
    async with open_child(children.COMMAND, str(model.name)) as process:
        runner = RunnerProcess(process, str(model.name))
        await runner.load(store, model)
        yield runner
