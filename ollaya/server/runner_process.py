"""The daemon's end of a runner process."""

import math
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import trio

from ollaya import machine
from ollaya.decision.jobs import Evaluation, Job
from ollaya.errors import Abandoned, InferenceFailed, ModelLoadFailed, OllayaError
from ollaya.jsontext import JsonObject
from ollaya.runner import children
from ollaya.runner.devices import Placement
from ollaya.runner.workshop import BUILDING, BUILT
from ollaya.store.model import Model
from ollaya.store.store import Store

# How long a runner may take to notice that its client has left, before it is replaced.
STOP_SECONDS = 30


class Runner(Protocol):
    placement: Placement

    @property
    def is_alive(self) -> bool: ...

    def memory(self) -> machine.ProcessMemory: ...

    async def evaluate(self, job: Job, wanted: trio.CancelScope) -> Evaluation:
        """Raises `Abandoned` if `wanted` is cancelled first."""

    async def wait_for_exit(self) -> None: ...


class _Ended(Exception):
    pass


class RunnerProcess:
    placement: Placement

    def __init__(self, process: trio.Process) -> None:
        self._process = process
        self._received = bytearray()

    @property
    def is_alive(self) -> bool:
        return self._process.returncode is None

    def memory(self) -> machine.ProcessMemory:
        return machine.process_memory(self._process.pid)

    async def wait_for_exit(self) -> None:
        await self._process.wait()

    async def load(self, store: Store, model: Model) -> None:
        timeout = remaining = store.settings.load_timeout
        try:
            with trio.move_on_after(timeout) as loading:
                await self._send(children.line(children.order("load", store, model)))
                while "result" not in (reply := await self._reply()):
                    # Building a graph on a slow card is not a load that hangs.
                    if reply["note"] == BUILDING:
                        remaining, loading.deadline = loading.relative_deadline, math.inf
                    elif reply["note"] == BUILT:
                        loading.deadline = min(loading.deadline, trio.current_time() + remaining)
                self.placement = Placement(**reply["result"])
                return
        except _Ended:
            raise ModelLoadFailed(
                f"the process of {model.name} {await self._ending()} while loading"
            ) from None
        raise ModelLoadFailed(
            f"{model.name} did not load within {timeout:g} s; raise OLLAYA_LOAD_TIMEOUT"
        )

    async def evaluate(self, job: Job, wanted: trio.CancelScope) -> Evaluation:
        try:
            await self._send(children.line(job.to_json()))
            with wanted:
                return Evaluation.from_json(await self._result())
            with trio.move_on_after(STOP_SECONDS) as stopping, suppress(OllayaError, Abandoned):
                await self._send(children.CANCEL)
                await self._result()
            if stopping.cancelled_caught:
                await self._ending()
            raise Abandoned
        except _Ended:
            raise InferenceFailed(
                f"the process of {job.model} {await self._ending()}; try again"
            ) from None

    async def _result(self) -> JsonObject:
        while "result" not in (reply := await self._reply()):
            pass
        result: JsonObject = reply["result"]
        return result

    async def _send(self, data: bytes) -> None:
        assert self._process.stdin
        try:
            await self._process.stdin.send_all(data)
        except trio.BrokenResourceError:
            raise _Ended from None

    async def _reply(self) -> JsonObject:
        """Safe to cancel: what has arrived of a line stays for the next call."""
        assert self._process.stdout
        while (end := self._received.find(b"\n")) < 0:
            if not (data := await self._process.stdout.receive_some()):
                raise _Ended
            self._received += data
        text = bytes(self._received[:end])
        del self._received[: end + 1]
        return children.read_reply(text)

    async def _ending(self) -> str:
        self._process.kill()
        return children.ending(await self._process.wait())


@asynccontextmanager
async def open_runner(store: Store, model: Model) -> AsyncIterator[Runner]:
    try:
        process = await trio.lowlevel.open_process(
            children.COMMAND,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=children.environment(),
        )
    except OSError as error:
        raise ModelLoadFailed(f"cannot start a process for {model.name}: {error}") from error
    try:
        runner = RunnerProcess(process)
        await runner.load(store, model)
        yield runner
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            assert process.stdio
            await process.stdio.aclose()
