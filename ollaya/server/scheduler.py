"""One task owns each loaded model: its runner, and the receiving end of its queue.

The task lives until its queue is empty and its runner gone. A request that arrives while the runner
is leaving stays in the queue and gets a fresh one, so there is no moment at which one is lost.
"""

import logging
import math
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import NamedTuple

import trio
from attrs import Factory, define

from ollaya import machine
from ollaya.decision.jobs import Evaluation, Job
from ollaya.durations import FOREVER
from ollaya.errors import OllayaError, QueueFull, traceback_without_text
from ollaya.names import ModelName
from ollaya.runner.devices import out_of_memory
from ollaya.server.runner_process import Runner
from ollaya.settings import Settings
from ollaya.store.model import Model

log = logging.getLogger("ollaya")


class Served(NamedTuple):
    evaluation: Evaluation
    load_seconds: float = 0.0


@define(eq=False)
class _Ticket:
    # None only asks for the model to be loaded.
    job: Job | None
    submitted: float
    wanted: trio.CancelScope = Factory(trio.CancelScope)
    done: trio.Event = Factory(trio.Event)
    outcome: Served | Exception | None = None

    def finish(self, outcome: Served | Exception) -> None:
        self.outcome = outcome
        self.done.set()


class Resident:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.keep_alive = 0.0
        self.inbox, self.tickets = trio.open_memory_channel[_Ticket](math.inf)
        # Set while it can answer; `has_process` also covers the time it takes to leave.
        self.runner: Runner | None = None
        self.has_process = False
        # Set while it waits for work. Its deadline is `keep_alive`, and cancelling it unloads.
        self.idle: trio.CancelScope | None = None
        self.last_used = 0.0

    @property
    def queued(self) -> int:
        return self.tickets.statistics().current_buffer_used

    @property
    def is_leaving(self) -> bool:
        return self.idle.cancel_called if self.idle else self.has_process and not self.runner

    @property
    def expires_at(self) -> float | None:
        """By the wall clock: None if it is kept, and now while it is busy."""
        if self.keep_alive == FOREVER:
            return None
        return time.time() + (self.idle.relative_deadline if self.idle else 0)


class Scheduler:
    def __init__(
        self,
        settings: Settings,
        nursery: trio.Nursery,
        open_runner: Callable[[Model], AbstractAsyncContextManager[Runner]],
        memory_needed: Callable[[Model], int] = lambda _: 0,
        on_load: Callable[[Model, float], None] = lambda *_: None,
    ) -> None:
        self._settings, self._nursery = settings, nursery
        self._open_runner, self._memory_needed, self._on_load = open_runner, memory_needed, on_load
        self.residents: dict[str, Resident] = {}
        self.in_flight = 0
        # Digests that stay loaded unless a request says otherwise.
        self.pinned: set[str] = set()
        self._one_load = trio.CapacityLimiter(1)
        self._changed = trio.Event()

    async def run(self, model: Model, job: Job | None, keep_alive: float | None) -> Served:
        """If this is cancelled its job is dropped, but a load that it started goes on."""
        if self.in_flight >= self._settings.max_queue:
            raise QueueFull(
                f"{self.in_flight} requests are in flight, which is OLLAYA_MAX_QUEUE; try again"
            )
        resident = self.residents.get(model.digest)
        if not resident:
            resident = self.residents[model.digest] = Resident(model)
            self._nursery.start_soon(self._own, resident)
        if keep_alive is None:
            keep_alive = FOREVER if model.digest in self.pinned else self._settings.keep_alive
        else:
            self.pinned.discard(model.digest)
        resident.model, resident.keep_alive = model, keep_alive
        ticket = _Ticket(job, trio.current_time())
        resident.inbox.send_nowait(ticket)
        self.in_flight += 1
        try:
            await ticket.done.wait()
        finally:
            self.in_flight -= 1
            ticket.job = None
            ticket.wanted.cancel()
        if isinstance(ticket.outcome, Exception):
            raise ticket.outcome
        assert ticket.outcome
        return ticket.outcome

    async def unload(self, digest: str) -> None:
        """An idle model is gone when this returns. A busy one goes once its requests end."""
        self.pinned.discard(digest)
        if resident := self.residents.get(digest):
            resident.keep_alive = 0
            if resident.idle:
                resident.idle.cancel()
            while resident.is_leaving and not resident.queued:
                await self._changed.wait()

    async def wait_for_load(self, name: ModelName) -> None:
        """Until no accepted request still needs that model's files opened."""
        while any(r.model.name == name and not r.runner for r in self.residents.values()):
            await self._changed.wait()

    async def _own(self, resident: Resident) -> None:
        while resident.queued:
            try:
                await self._load_and_serve(resident)
            except Exception as error:
                if not isinstance(error, OllayaError):
                    log.error(
                        "the task of %s hit a bug:\n%s",
                        resident.model.name,
                        traceback_without_text(error),
                    )
                while resident.queued:
                    resident.tickets.receive_nowait().finish(error)
            resident.has_process = False
            self._announce()
        del self.residents[resident.model.digest]

    async def _load_and_serve(self, resident: Resident) -> None:
        async with AsyncExitStack() as stack:
            async with self._one_load:
                await self._make_room(resident.model)
                started = trio.current_time()
                runner = await stack.enter_async_context(self._open_runner(resident.model))
            loaded = trio.current_time()
            self._on_load(resident.model, loaded - started)
            resident.runner, resident.has_process = runner, True
            self._announce()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._notice_exit, resident, runner)
                try:
                    while ticket := await self._next_ticket(resident):
                        ticket.finish(await _attempt(runner, ticket, started, loaded))
                        if not runner.is_alive:
                            break
                finally:
                    resident.runner = None
                    nursery.cancel_scope.cancel()
        log.info("unloaded %s", resident.model.name)

    async def _next_ticket(self, resident: Resident) -> _Ticket | None:
        """Only the wait is under the deadline, so a model with work in hand never expires."""
        if not resident.queued and resident.keep_alive:
            self._announce()
            resident.last_used = trio.current_time()
            try:
                with trio.move_on_after(resident.keep_alive) as resident.idle:
                    return await resident.tickets.receive()
            finally:
                resident.idle = None
                self._announce()
        if resident.queued and resident.runner and resident.runner.is_alive:
            return resident.tickets.receive_nowait()
        return None

    async def _notice_exit(self, resident: Resident, runner: Runner) -> None:
        await runner.wait_for_exit()
        log.warning("the process of %s ended", resident.model.name)
        if resident.idle:
            resident.idle.cancel()

    async def _make_room(self, model: Model) -> None:
        needed = await trio.to_thread.run_sync(self._memory_needed, model)
        while True:
            loaded = [resident for resident in self.residents.values() if resident.has_process]
            has_slot = len(loaded) < self._settings.max_loaded_models
            # The kernel calls mapped weights available, but taking them would stall their model.
            usage = [resident.runner.memory() for resident in loaded if resident.runner]
            available = max(0, machine.available_memory() - sum(use.mapped for use in usage))
            if has_slot and needed <= available:
                return
            if not any(resident.is_leaving for resident in loaded):
                if needed > (at_best := available + sum(use.resident for use in usage)):
                    raise out_of_memory(model, needed, at_best)
                idle = [resident for resident in loaded if resident.idle]
                victim = min(
                    idle, key=lambda r: (r.model.digest in self.pinned, r.last_used), default=None
                )
                if victim and victim.idle:
                    victim.idle.cancel()
                elif has_slot:
                    raise out_of_memory(model, needed, available)
            await self._changed.wait()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()


async def _attempt(
    runner: Runner, ticket: _Ticket, load_started: float, load_ended: float
) -> Served | Exception:
    try:
        evaluation = (
            await runner.evaluate(ticket.job, ticket.wanted) if ticket.job else Evaluation([])
        )
    except Exception as error:
        return error
    return Served(evaluation, max(0.0, load_ended - max(load_started, ticket.submitted)))
