"""The server's workers: one for each project that is being labelled, and one for each long job."""

import math
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio
from attrs import Factory, define

from ollaya.store.projects import Project
from ollaya.util import machine
from ollaya.util.errors import InferenceFailed, ModelLoadFailed
from ollaya.util.jsontext import JsonObject
from ollaya.worker import orders
from ollaya.worker.process import OnLine, WorkerProcess, ignore_progress, open_worker

IDLE_SECONDS = 900
_MOST_OPEN = 2
# What a worker needs to read a file, then with an encoder, and for each row that it labels.
_READING_BYTES = 50e6
_ENCODING_BYTES = 150e6
_ROW_BYTES = 25e3
_MOST_ROWS = 10_000


@define(eq=False)
class _Labeller:
    """A project's worker. Its task ends it when `life` is cancelled or reaches its deadline."""

    worker: WorkerProcess
    life: trio.CancelScope = Factory(trio.CancelScope)
    ended: trio.Event = Factory(trio.Event)
    is_open: bool = False

    @property
    def is_idle(self) -> bool:
        return self.life.deadline < math.inf

    async def close(self) -> None:
        self.life.cancel()
        await self.ended.wait()


class Workers:
    """Starts workers if there is memory for them. It never unloads a model to make room."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        # All three by project id.
        self._labellers: dict[str, _Labeller] = {}
        self._turns: dict[str, trio.Lock] = {}
        self._closers = Counter[str]()
        self._one_job = trio.CapacityLimiter(1)
        self._one_survey = trio.CapacityLimiter(1)

    async def survey(self, order: orders.FileOrder | orders.GroupStates) -> JsonObject:
        """Do a short job in a worker of its own, without waiting for the long ones."""
        async with self._one_survey:
            encodes = isinstance(order, orders.GroupStates)
            await self._make_room(_ENCODING_BYTES if encodes else _READING_BYTES)
            async with open_worker() as worker:
                return await worker.ask(order)

    async def run(self, order: orders.Order, on_line: OnLine) -> JsonObject:
        """Do a long job in a worker of its own, after any that came earlier."""
        if not self._one_job.available_tokens:
            await on_line({"status": "waiting for other work"})
        async with self._one_job:
            await self._make_room(_ENCODING_BYTES)
            async with open_worker() as worker:
                return await worker.ask(order, on_line)

    async def label(
        self, project: Project, order: orders.LabellingOrder, on_line: OnLine = ignore_progress
    ) -> JsonObject:
        """Give an order to the project's worker, which is started if need be."""
        while True:
            async with self._turns.setdefault(project.id, trio.Lock()):
                # The lock is fair, so taking it again lets whoever closes the project go first.
                if self._closers[project.id]:
                    continue
                try:
                    return await self._ask_labeller(project, order, on_line)
                except InferenceFailed:
                    if not self._closers[project.id]:
                        raise

    @asynccontextmanager
    async def closed(self, project_id: str) -> AsyncIterator[None]:
        """End the project's worker, and start none until the block ends."""
        if (opening := self._labellers.get(project_id)) and not opening.is_open:
            # Encoding its rows could keep the turn for minutes.
            opening.life.cancel()
        self._closers[project_id] += 1
        try:
            async with self._turns.setdefault(project_id, trio.Lock()):
                if labeller := self._labellers.get(project_id):
                    await labeller.close()
                yield
        finally:
            self._closers -= Counter([project_id])
        if not self._turns[project_id].locked():
            del self._turns[project_id]

    async def _ask_labeller(
        self, project: Project, order: orders.LabellingOrder, on_line: OnLine
    ) -> JsonObject:
        labeller = await self._labeller_for(project)
        labeller.life.deadline = math.inf
        try:
            if not labeller.is_open:
                await labeller.worker.ask(orders.Open(project.id), on_line)
                labeller.is_open = True
            return await labeller.worker.ask(order)
        finally:
            labeller.life.relative_deadline = IDLE_SECONDS
            if labeller.worker.owes_reply or not labeller.is_open:
                labeller.life.cancel()

    async def _labeller_for(self, project: Project) -> _Labeller:
        if labeller := self._labellers.get(project.id):
            if not labeller.life.cancel_called:
                return labeller
            await labeller.ended.wait()
        while len(self._labellers) >= _MOST_OPEN and await self._close_longest_idle():
            pass
        await self._make_room(_ENCODING_BYTES + _ROW_BYTES * min(project.rows, _MOST_ROWS))
        started: _Labeller = await self._nursery.start(self._own, project.id)
        return started

    async def _own(self, project_id: str, task_status: trio.TaskStatus[_Labeller]) -> None:
        async with open_worker() as worker:
            labeller = self._labellers[project_id] = _Labeller(worker)
            with labeller.life:
                task_status.started(labeller)
                await worker.wait_for_exit()
            labeller.life.cancel()
        del self._labellers[project_id]
        labeller.ended.set()

    async def _make_room(self, needed: float) -> None:
        while needed > (available := machine.available_memory()):
            if not await self._close_longest_idle():
                raise ModelLoadFailed(
                    f"this needs about {needed / 1e6:,.0f} MB of memory and "
                    f"{available / 1e6:,.0f} MB is available; unload a model, and try again"
                )

    async def _close_longest_idle(self) -> bool:
        """Close an idle project's worker, and return whether there was one."""
        if idle := [each for each in self._labellers.values() if each.is_idle]:
            await min(idle, key=lambda each: each.life.deadline).close()
        return bool(idle)
