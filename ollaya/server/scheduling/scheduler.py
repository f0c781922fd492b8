"""One task owns each loaded model: its runner, and the receiving end of its queue.

The task lives until its queue is empty and its runner gone. A request that arrives while the runner
is leaving stays in the queue and gets a fresh one, so there is no moment at which one is lost.
Models wait for room one at a time, in order of arrival, so none is passed over for ever.
"""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import NamedTuple

import trio
from attrs import Factory, define

from ollaya.backends.memory import out_of_memory
from ollaya.core.jobs import Evaluation
from ollaya.core.names import ModelName
from ollaya.models.stored import Model
from ollaya.runner.process import Runner
from ollaya.server.scheduling.eviction import Evict, Load, Occupant, Phase, Refuse, Wait, find_room
from ollaya.settings import Settings
from ollaya.util import machine
from ollaya.util.durations import FOREVER
from ollaya.util.errors import DecideTimeout, OllayaError, QueueFull, traceback_without_text

log = logging.getLogger("ollaya")


class Served(NamedTuple):
    # One for each state.
    results: Sequence[Evaluation | OllayaError]
    load_seconds: float = 0.0


@define(eq=False)
class _Ticket:
    # The job as the runner reads it. None only asks for the model to be loaded.
    job: bytes | None
    submitted: float
    # The client waits under `patience`, and the runner works under `wanted`.
    patience: trio.CancelScope = Factory(trio.CancelScope)
    wanted: trio.CancelScope = Factory(trio.CancelScope)
    done: trio.Event = Factory(trio.Event)
    outcome: Served | Exception | None = None

    def finish(self, outcome: Served | Exception) -> None:
        self.outcome = outcome
        self.done.set()


class Resident:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.phase = Phase.WAITING
        self.keep_alive = 0.0
        self.last_used = 0.0
        # Without a buffer, the queue is the waiting senders, so one that leaves takes its place.
        self.inbox, self.tickets = trio.open_memory_channel[_Ticket](0)
        # Set while it is idle, busy or draining.
        self.runner: Runner | None = None
        # Around each idle wait. Its deadline is `keep_alive`, and cancelling it unloads.
        self.idle = trio.CancelScope()
        # While another model needs its room: how many more requests it may take.
        self.allowance: float = math.inf

    @property
    def queued(self) -> int:
        return self.tickets.statistics().tasks_waiting_send

    @property
    def next_phase(self) -> Phase:
        """Counts what its task has been told and has not yet woken to."""
        if self.phase is Phase.IDLE and self.idle.cancel_called:
            return Phase.LEAVING
        if self.phase in (Phase.BUSY, Phase.DRAINING):
            return Phase.BUSY if self.allowance == math.inf else Phase.DRAINING
        return self.phase

    @property
    def expires_at(self) -> float | None:
        """By the wall clock: None if it is kept, and now while it is busy."""
        if self.keep_alive == FOREVER:
            return None
        left = self.idle.relative_deadline if self.phase is Phase.IDLE else 0
        return time.time() + min(left, self.keep_alive)

    def give_way(self) -> None:
        self.allowance = min(self.allowance, self.queued)
        self.idle.cancel()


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
        # Digests that a request without a `keep_alive` of its own keeps loaded for good.
        self.preloaded: set[str] = set()
        self._one_load = trio.CapacityLimiter(1)
        self._changed = trio.Event()

    def is_loaded(self, digest: str) -> bool:
        return digest in self.residents and self.residents[digest].runner is not None

    async def run(self, model: Model, job: bytes | None, keep_alive: float | None) -> Served:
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
            keep_alive = FOREVER if model.digest in self.preloaded else self._settings.keep_alive
        resident.model, resident.keep_alive = model, keep_alive
        ticket = _Ticket(job, trio.current_time())
        self.in_flight += 1
        try:
            with ticket.patience:
                await resident.inbox.send(ticket)
                await ticket.done.wait()
        finally:
            self.in_flight -= 1
            ticket.wanted.cancel()
            if resident.phase is Phase.WAITING:
                self._announce()
        if isinstance(ticket.outcome, Exception):
            raise ticket.outcome
        if not ticket.outcome:
            raise DecideTimeout(
                f"{model.name} did not answer within {self._settings.decide_timeout:g} s, which is "
                "OLLAYA_DECIDE_TIMEOUT; send a shorter state or fewer questions"
            )
        return ticket.outcome

    async def unload(self, digest: str) -> None:
        """An idle model is gone when this returns. A busy one goes once its requests end."""
        if resident := self.residents.get(digest):
            resident.keep_alive = 0
            resident.idle.cancel()
            while resident.next_phase is Phase.LEAVING and not resident.queued:
                await self._changed.wait()

    async def wait_for_load(self, name: ModelName) -> None:
        """Until no accepted request still needs that model's files opened."""

        def will_load(resident: Resident) -> bool:
            return not resident.runner or resident.queued > resident.allowance

        while any(r.model.name == name and will_load(r) for r in self.residents.values()):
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
            self._enter(resident, Phase.WAITING)
        del self.residents[resident.model.digest]
        self._announce()

    async def _load_and_serve(self, resident: Resident) -> None:
        async with AsyncExitStack() as stack:
            async with self._one_load:
                if not await self._make_room(resident):
                    return
                self._enter(resident, Phase.LOADING)
                started = trio.current_time()
                runner = await stack.enter_async_context(self._open_runner(resident.model))
            loaded = resident.last_used = trio.current_time()
            self._on_load(resident.model, loaded - started)
            resident.runner = runner
            self._enter(resident, Phase.BUSY)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._notice_exit, resident, runner)
                try:
                    while runner.is_alive and await self._serve_next(resident, started, loaded):
                        pass
                finally:
                    resident.runner, resident.allowance = None, math.inf
                    self._enter(resident, Phase.LEAVING)
                    nursery.cancel_scope.cancel()
        log.info("unloaded %s", resident.model.name)

    async def _serve_next(self, resident: Resident, load_started: float, load_ended: float) -> bool:
        """False when it is time to leave. A ticket lives no longer than this call."""
        if not (ticket := await self._next_ticket(resident)):
            return False
        assert resident.runner
        self._enter(resident, Phase.BUSY if resident.allowance == math.inf else Phase.DRAINING)
        resident.allowance -= 1
        ticket.patience.deadline = trio.current_time() + self._settings.decide_timeout
        try:
            results: Sequence[Evaluation | OllayaError] = []
            if ticket.job:
                results = await resident.runner.evaluate(ticket.job, ticket.wanted)
        except Exception as error:
            ticket.finish(error)
        else:
            waited = max(0.0, load_ended - max(load_started, ticket.submitted))
            ticket.finish(Served(results, waited))
        resident.last_used = trio.current_time()
        return True

    async def _next_ticket(self, resident: Resident) -> _Ticket | None:
        """Only the wait is under the deadline, so a model with work in hand never expires."""
        assert resident.runner
        if not resident.queued and resident.keep_alive and resident.allowance == math.inf:
            with trio.move_on_after(resident.keep_alive) as resident.idle:
                self._enter(resident, Phase.IDLE)
                return await resident.tickets.receive()
        if resident.allowance > 0 and resident.runner.is_alive:
            with suppress(trio.WouldBlock):
                return resident.tickets.receive_nowait()
        return None

    async def _notice_exit(self, resident: Resident, runner: Runner) -> None:
        await runner.wait_for_exit()
        log.warning("the process of %s ended", resident.model.name)
        resident.idle.cancel()

    async def _make_room(self, newcomer: Resident) -> bool:
        """False if all its clients leave first."""
        needed = await trio.to_thread.run_sync(self._memory_needed, newcomer.model)
        try:
            while newcomer.queued:
                changed = self._changed
                occupants, available = await self._survey()
                match find_room(occupants, self._settings.max_loaded_models, needed, available):
                    case Load():
                        return True
                    case Refuse(most_available):
                        raise out_of_memory(newcomer.model, needed, most_available)
                    case Evict(digest):
                        self._stop_draining(unless=digest)
                        self.residents[digest].give_way()
                    case Wait():
                        pass
                await changed.wait()
            return False
        finally:
            self._stop_draining()

    async def _survey(self) -> tuple[list[Occupant], int]:
        """The models that have a process, and the memory that is free beside them."""
        loaded = [resident for resident in self.residents.values() if resident.phase.has_process]
        usage = {
            r: await r.runner.memory() if r.runner else machine.ProcessMemory() for r in loaded
        }
        # The kernel calls mapped weights available, but taking them would stall their model.
        mapped = sum(use.mapped for resident, use in usage.items() if resident.phase.has_process)
        occupants = [
            Occupant(
                digest=resident.model.digest,
                phase=resident.next_phase,
                is_preloaded=resident.model.digest in self.preloaded,
                last_used=resident.last_used,
                memory=use.resident,
            )
            for resident, use in usage.items()
            if resident.phase.has_process
        ]
        return occupants, max(0, machine.available_memory() - mapped)

    def _stop_draining(self, unless: str | None = None) -> None:
        for digest, resident in self.residents.items():
            if digest != unless:
                resident.allowance = math.inf

    def _enter(self, resident: Resident, phase: Phase) -> None:
        if resident.phase is not phase:
            resident.phase = phase
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()
