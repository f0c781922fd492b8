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
from ollaya.core.jobs import RawResult
from ollaya.core.names import ModelName
from ollaya.models.stored import StoredModel
from ollaya.runner.process import Runner
from ollaya.server.scheduling.eviction import Evict, Load, Occupant, Phase, Refuse, Wait, find_room
from ollaya.settings import Settings
from ollaya.util import machine
from ollaya.util.durations import FOREVER
from ollaya.util.errors import DecideTimeout, OllayaError, QueueFull, traceback_without_text

log = logging.getLogger("ollaya")


class Served(NamedTuple):
    """The results of one turn at a model, and how long it waited for a load."""

    # One for each state.
    results: Sequence[RawResult | OllayaError]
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


class ModelSlot:
    """A model that has a task: its queue, its phase and any runner."""

    def __init__(self, model: StoredModel) -> None:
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
        """The phase that it will be in once its task wakes to what it has been told."""
        if self.phase is Phase.IDLE and self.idle.cancel_called:
            return Phase.LEAVING
        if self.phase in (Phase.BUSY, Phase.DRAINING):
            return Phase.BUSY if self.allowance == math.inf else Phase.DRAINING
        return self.phase

    @property
    def expires_at(self) -> float | None:
        """When it unloads by the wall clock: None if it is kept, and now while it is busy."""
        if self.keep_alive == FOREVER:
            return None
        left = self.idle.relative_deadline if self.phase is Phase.IDLE else 0
        return time.time() + min(left, self.keep_alive)

    def give_way(self) -> None:
        self.allowance = min(self.allowance, self.queued)
        self.idle.cancel()


class Scheduler:
    """Queues jobs for models, and loads and unloads them."""

    def __init__(
        self,
        settings: Settings,
        nursery: trio.Nursery,
        open_runner: Callable[[StoredModel], AbstractAsyncContextManager[Runner]],
        memory_needed: Callable[[StoredModel], int] = lambda _: 0,
        on_load: Callable[[StoredModel, float], None] = lambda *_: None,
    ) -> None:
        self._settings = settings
        self._nursery = nursery
        self._open_runner = open_runner
        self._memory_needed = memory_needed
        self._on_load = on_load
        self.slots: dict[str, ModelSlot] = {}
        self.in_flight = 0
        # Digests that a request without a `keep_alive` of its own keeps loaded for good.
        self.preloaded: set[str] = set()
        self._one_load = trio.CapacityLimiter(1)
        self._changed = trio.Event()

    def is_loaded(self, digest: str) -> bool:
        return digest in self.slots and self.slots[digest].runner is not None

    async def run(self, model: StoredModel, job: bytes | None, keep_alive: float | None) -> Served:
        """Wait for the job's results.

        If cancelled, the job is dropped but a load that began goes on.
        """
        if self.in_flight >= self._settings.max_queue:
            raise QueueFull(
                f"{self.in_flight} requests are in flight, which is OLLAYA_MAX_QUEUE; try again"
            )
        slot = self.slots.get(model.digest)
        if not slot:
            slot = self.slots[model.digest] = ModelSlot(model)
            self._nursery.start_soon(self._own, slot)
        if keep_alive is None:
            keep_alive = FOREVER if model.digest in self.preloaded else self._settings.keep_alive
        slot.model = model
        slot.keep_alive = keep_alive
        ticket = _Ticket(job, trio.current_time())
        self.in_flight += 1
        try:
            with ticket.patience:
                await slot.inbox.send(ticket)
                await ticket.done.wait()
        finally:
            self.in_flight -= 1
            ticket.wanted.cancel()
            if slot.phase is Phase.WAITING:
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
        """Unload a model.

        An idle one is gone when this returns, and a busy one once its requests end.
        """
        if slot := self.slots.get(digest):
            slot.keep_alive = 0
            slot.idle.cancel()
            while slot.next_phase is Phase.LEAVING and not slot.queued:
                await self._changed.wait()

    async def wait_for_load(self, name: ModelName) -> None:
        """Wait until no accepted request still needs that model's files opened."""

        def will_load(slot: ModelSlot) -> bool:
            return not slot.runner or slot.queued > slot.allowance

        while any(slot.model.name == name and will_load(slot) for slot in self.slots.values()):
            await self._changed.wait()

    async def _own(self, slot: ModelSlot) -> None:
        while slot.queued:
            try:
                await self._load_and_serve(slot)
            except Exception as error:
                if not isinstance(error, OllayaError):
                    log.error(
                        "the task of %s hit a bug:\n%s",
                        slot.model.name,
                        traceback_without_text(error),
                    )
                while slot.queued:
                    slot.tickets.receive_nowait().finish(error)
            self._enter(slot, Phase.WAITING)
        del self.slots[slot.model.digest]
        self._announce()

    async def _load_and_serve(self, slot: ModelSlot) -> None:
        async with AsyncExitStack() as stack:
            async with self._one_load:
                if not await self._make_room(slot):
                    return
                self._enter(slot, Phase.LOADING)
                started = trio.current_time()
                runner = await stack.enter_async_context(self._open_runner(slot.model))
            loaded = slot.last_used = trio.current_time()
            self._on_load(slot.model, loaded - started)
            slot.runner = runner
            self._enter(slot, Phase.BUSY)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._notice_exit, slot, runner)
                try:
                    while runner.is_alive and await self._serve_next(slot, started, loaded):
                        pass
                finally:
                    slot.runner = None
                    slot.allowance = math.inf
                    self._enter(slot, Phase.LEAVING)
                    nursery.cancel_scope.cancel()
        log.info("unloaded %s", slot.model.name)

    async def _serve_next(self, slot: ModelSlot, load_started: float, load_ended: float) -> bool:
        """Serve one ticket, or return False when it is time to leave.

        A ticket ends with this call.
        """
        if not (ticket := await self._next_ticket(slot)):
            return False
        assert slot.runner
        self._enter(slot, Phase.BUSY if slot.allowance == math.inf else Phase.DRAINING)
        slot.allowance -= 1
        ticket.patience.deadline = trio.current_time() + self._settings.decide_timeout
        try:
            results: Sequence[RawResult | OllayaError] = []
            if ticket.job:
                results = await slot.runner.evaluate(ticket.job, ticket.wanted)
        except Exception as error:
            ticket.finish(error)
        else:
            waited = max(0.0, load_ended - max(load_started, ticket.submitted))
            ticket.finish(Served(results, waited))
        slot.last_used = trio.current_time()
        return True

    async def _next_ticket(self, slot: ModelSlot) -> _Ticket | None:
        """Return the next ticket, or None when it is time to leave.

        Only the wait is under the deadline, so a model with work in hand never expires.
        """
        assert slot.runner
        if not slot.queued and slot.keep_alive and slot.allowance == math.inf:
            with trio.move_on_after(slot.keep_alive) as slot.idle:
                self._enter(slot, Phase.IDLE)
                return await slot.tickets.receive()
        if slot.allowance > 0 and slot.runner.is_alive:
            with suppress(trio.WouldBlock):
                return slot.tickets.receive_nowait()
        return None

    async def _notice_exit(self, slot: ModelSlot, runner: Runner) -> None:
        await runner.wait_for_exit()
        log.warning("the process of %s ended", slot.model.name)
        slot.idle.cancel()

    async def _make_room(self, newcomer: ModelSlot) -> bool:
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
                        self.slots[digest].give_way()
                    case Wait():
                        pass
                await changed.wait()
            return False
        finally:
            self._stop_draining()

    async def _survey(self) -> tuple[list[Occupant], int]:
        """Return the models that have a process, and the memory that is free beside them."""
        loaded = [slot for slot in self.slots.values() if slot.phase.has_process]
        usage = {
            slot: await slot.runner.memory() if slot.runner else machine.ProcessMemory()
            for slot in loaded
        }
        # The kernel calls mapped weights available, but taking them would stall their model.
        mapped = sum(use.mapped for slot, use in usage.items() if slot.phase.has_process)
        occupants = [
            Occupant(
                digest=slot.model.digest,
                phase=slot.next_phase,
                is_preloaded=slot.model.digest in self.preloaded,
                last_used=slot.last_used,
                memory=use.resident,
            )
            for slot, use in usage.items()
            if slot.phase.has_process
        ]
        return occupants, max(0, machine.available_memory() - mapped)

    def _stop_draining(self, unless: str | None = None) -> None:
        for digest, slot in self.slots.items():
            if digest != unless:
                slot.allowance = math.inf

    def _enter(self, slot: ModelSlot, phase: Phase) -> None:
        if slot.phase is not phase:
            slot.phase = phase
            self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = trio.Event()
