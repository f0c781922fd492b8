"""The scheduling rules, on a mock clock. A load takes 10 s, and a job as long as its state says."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import trio

from ollaya.core.jobs import RawResult
from ollaya.server.scheduling.eviction import Evict, Load, Occupant, Phase, Refuse, Wait, find_room
from ollaya.server.scheduling.scheduler import Scheduler
from ollaya.settings import Settings
from ollaya.util import machine
from ollaya.util.durations import FOREVER
from ollaya.util.errors import Abandoned, DecideTimeout, InferenceFailed, ModelLoadFailed, QueueFull


class FakeRunner:
    def __init__(self, name, events):
        self.name, self.events, self.exited = name, events, trio.Event()

    @property
    def is_alive(self):
        return not self.exited.is_set()

    async def memory(self):
        return machine.ProcessMemory(600e6)

    async def wait_for_exit(self):
        await self.exited.wait()

    async def evaluate(self, job, wanted):
        if job == b"crash":
            self.exited.set()
            raise InferenceFailed("died")
        with wanted:
            await trio.sleep(seconds := int(job))
            self.events.append((f"answer {self.name} {seconds}", trio.current_time()))
            return [RawResult([], input_tokens=seconds)]
        raise Abandoned


class World:
    def __init__(self, nursery, memory=lambda _: 0, **settings):
        self.events, self.failing_loads, self.nursery = [], 0, nursery
        self.scheduler = Scheduler(Settings(**settings), nursery, self._open, memory)

    @asynccontextmanager
    async def _open(self, model):
        await trio.sleep(10)
        if self.failing_loads:
            self.failing_loads -= 1
            raise ModelLoadFailed("no")
        self.events.append((f"load {model.name}", trio.current_time()))
        yield FakeRunner(model.name, self.events)
        self.events.append((f"unload {model.name}", trio.current_time()))

    async def ask(self, name, seconds, keep_alive=None):
        model = SimpleNamespace(name=name, digest=name, is_built_here=False, pinned_precision=None)
        return await self.scheduler.run(model, str(seconds).encode(), keep_alive)

    async def send(self, *request):
        """Queues a request now and returns a list that will hold its outcome."""
        outcome = []

        async def wait():
            try:
                outcome.append(await self.ask(*request))
            except Exception as error:
                outcome.append(error)

        self.nursery.start_soon(wait)
        await trio.testing.wait_all_tasks_blocked()
        return outcome


@pytest.fixture(autouse=True)
def no_threads(monkeypatch):
    async def inline(function, *arguments):
        return function(*arguments)

    # The clock would jump while a real thread ran.
    monkeypatch.setattr(trio.to_thread, "run_sync", inline)


async def test_jobs_run_in_order_on_one_shared_load(nursery, autojump_clock):
    world = World(nursery)
    first, second = await world.send("a", 2), await world.send("a", 1)
    third = await world.ask("a", 3)
    assert first[0].load_seconds == 10
    assert second[0].load_seconds == 10
    assert third.results[0].input_tokens == 3
    assert (await world.ask("a", 4)).load_seconds == 0
    await trio.sleep(1000)
    assert world.events == [
        ("load a", 10),
        ("answer a 2", 12),
        ("answer a 1", 13),
        ("answer a 3", 16),
        ("answer a 4", 20),
        ("unload a", 320),
    ]
    assert not world.scheduler.slots


@pytest.mark.parametrize(
    ("first", "latest", "unloaded"), [(1, 1, 111), (FOREVER, 0, 110), (0, FOREVER, None)]
)
async def test_a_busy_model_stays_and_the_latest_keep_alive_wins(
    nursery, autojump_clock, first, latest, unloaded
):
    world = World(nursery)
    await world.send("a", 50, first)
    await world.ask("a", 50, latest)
    await trio.sleep(10**6)
    assert dict(world.events).get("unload a") == unloaded


@pytest.mark.parametrize("attempt", range(20))  # trio shuffles tasks that wake on the same tick
async def test_a_job_at_the_deadline_is_answered(nursery, autojump_clock, attempt):
    world = World(nursery)
    await world.ask("a", 1)
    await trio.sleep(300)
    assert (await world.ask("a", 2)).results[0].input_tokens == 2


async def test_loads_take_turns_and_models_run_side_by_side(nursery, autojump_clock):
    world = World(nursery)
    await world.send("a", 100)
    await world.ask("b", 100)
    assert world.events == [
        ("load a", 10),
        ("load b", 20),
        ("answer a 100", 110),
        ("answer b 100", 120),
    ]


async def test_the_queue_bound_spans_models(nursery, autojump_clock):
    world = World(nursery, max_queue=2)
    await world.send("a", 1)
    await world.send("b", 1)
    with pytest.raises(QueueFull):
        await world.ask("c", 1)
    assert trio.current_time() == 0
    await trio.sleep(11.5)
    await world.ask("c", 1)


async def test_the_idle_model_used_longest_ago_makes_room(nursery, autojump_clock):
    world = World(nursery, max_loaded_models=2)
    for name in "abac":
        await world.ask(name, 1)
    assert set(world.scheduler.slots) == {"a", "c"}


async def test_with_no_idle_model_a_request_waits(nursery, autojump_clock):
    world = World(nursery, max_loaded_models=1)
    await world.send("a", 100)
    await world.ask("b", 1)
    assert world.events[1:] == [
        ("answer a 100", 110),
        ("unload a", 110),
        ("load b", 120),
        ("answer b 1", 121),
    ]


async def test_a_load_that_cannot_fit_evicts_then_fails_with_both_numbers(
    nursery, autojump_clock, monkeypatch
):
    world = World(
        nursery, memory=lambda model: {"a": 600e6, "b": 600e6, "huge": 2000e6}[model.name]
    )
    loaded = lambda: sum(r.phase.has_process for r in world.scheduler.slots.values())  # noqa: E731
    monkeypatch.setattr(machine, "available_memory", lambda: 1000e6 - 600e6 * loaded())
    await world.ask("a", 1)
    await world.ask("b", 1)
    assert set(world.scheduler.slots) == {"b"}
    with pytest.raises(ModelLoadFailed, match=r"2,000 MB .* 1,000 MB"):
        await world.ask("huge", 1)
    assert set(world.scheduler.slots) == {"b"}, "nothing is evicted in vain"


async def test_a_failed_load_fails_its_waiters_and_the_next_request_tries_again(
    nursery, autojump_clock
):
    world = World(nursery)
    world.failing_loads = 1
    waiter = await world.send("a", 1)
    with pytest.raises(ModelLoadFailed):
        await world.ask("a", 1)
    await world.ask("a", 1)
    assert isinstance(waiter[0], ModelLoadFailed)


async def test_a_client_that_leaves_is_skipped_but_its_load_goes_on(nursery, autojump_clock):
    world = World(nursery)
    with trio.move_on_after(5):
        await world.ask("a", 100)
    await trio.sleep(15)
    with trio.move_on_after(5):
        await world.ask("a", 100)
    await world.ask("a", 1)
    assert world.events == [("load a", 10), ("answer a 1", 26)]
    assert world.scheduler.in_flight == 0


async def test_those_queued_behind_a_crash_get_a_fresh_runner(nursery, autojump_clock):
    world = World(nursery)
    crashed = await world.send("a", "crash")
    await world.ask("a", 1)
    assert isinstance(crashed[0], InferenceFailed)
    assert world.events == [("load a", 10), ("unload a", 10), ("load a", 20), ("answer a 1", 21)]


async def test_unloading_waits_for_running_work(nursery, autojump_clock):
    world = World(nursery)
    await world.send("a", 100, FOREVER)
    await trio.sleep(20)
    await world.scheduler.unload("a")
    await trio.sleep(1000)
    assert world.events[1:] == [("answer a 100", 110), ("unload a", 110)]


async def test_a_delete_can_wait_for_an_accepted_requests_load(nursery, autojump_clock):
    world = World(nursery)
    await world.send("a", 100)
    await world.scheduler.wait_for_load("b")
    assert trio.current_time() == 0
    await world.scheduler.wait_for_load("a")
    assert trio.current_time() == 10


async def test_a_pinned_model_stays_until_a_request_says_otherwise(nursery, autojump_clock):
    world = World(nursery)
    world.scheduler.preloaded.add("a")
    await world.ask("a", 1)
    await trio.sleep(10**6)
    await world.ask("a", 1, 5)
    await trio.sleep(6)
    assert [event for event, _ in world.events] == [
        "load a",
        "answer a 1",
        "answer a 1",
        "unload a",
    ]
    await world.ask("a", 1)
    await trio.sleep(10**6)
    assert world.scheduler.is_loaded("a"), "one request's keep_alive does not end the preload"


async def keep_asking(world, name):
    while True:
        await world.ask(name, 7)


async def test_a_model_that_is_never_idle_drains_and_gives_way(nursery, autojump_clock):
    world = World(nursery, max_loaded_models=1)
    for _ in range(2):
        nursery.start_soon(keep_asking, world, "a")
    await trio.sleep(20)
    await world.ask("b", 1)
    await trio.sleep(18)
    assert world.events[2:] == [
        ("answer a 7", 24),
        ("answer a 7", 31),
        ("unload a", 31),
        ("load b", 41),
        ("answer b 1", 42),
        ("unload b", 42),
        ("load a", 52),
        ("answer a 7", 59),
    ]


async def test_every_model_gets_its_turn_at_one_slot(nursery, autojump_clock):
    world = World(nursery, max_loaded_models=1)
    for name in "aabbcc":
        nursery.start_soon(keep_asking, world, name)
    await trio.sleep(720.5)
    answers = [event for event, _ in world.events if event.startswith("answer")]
    assert [answers.count(f"answer {name} 7") for name in "abc"] == [20, 20, 20]


async def test_a_drain_is_called_off_when_the_waiting_client_leaves(nursery, autojump_clock):
    world = World(nursery, max_loaded_models=1)
    await world.send("a", 100)
    with trio.move_on_after(20):
        await world.ask("b", 1)
    await world.ask("a", 1)
    assert world.events == [("load a", 10), ("answer a 100", 110), ("answer a 1", 111)]


async def test_a_model_that_fits_alone_waits_for_a_busy_ones_memory(
    nursery, autojump_clock, monkeypatch
):
    world = World(nursery, memory=lambda _: 600e6)
    slots = world.scheduler.slots.values()
    monkeypatch.setattr(
        machine,
        "available_memory",
        lambda: 1000e6 - 600e6 * sum(resident.phase.has_process for resident in slots),
    )
    await world.send("a", 100)
    await world.ask("b", 1)
    assert world.events[2:] == [("unload a", 110), ("load b", 120), ("answer b 1", 121)]


async def test_clients_that_leave_take_their_place_in_the_queue_along(nursery, autojump_clock):
    world = World(nursery)
    await world.send("a", 1000)
    await trio.sleep(11)
    for _ in range(50):
        with trio.move_on_after(1):
            await world.ask("a", 1)
    assert world.scheduler.slots["a"].queued == 0


async def test_the_decide_timeout_counts_only_the_time_in_the_model(nursery, autojump_clock):
    world = World(nursery, decide_timeout=8)
    first, endless = await world.send("a", 7), await world.send("a", 3000)
    await world.ask("a", 7)
    assert first[0].results[0].input_tokens == 7
    assert isinstance(endless[0], DecideTimeout)
    assert trio.current_time() == 10 + 7 + 8 + 7


def occupant(digest, phase, is_preloaded=False, last_used=0):
    return Occupant(
        digest=digest, phase=phase, is_preloaded=is_preloaded, last_used=last_used, memory=100
    )


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ((Phase.IDLE, False, 2), (Phase.IDLE, False, 1), Evict("b")),
        ((Phase.IDLE, True, 1), (Phase.IDLE, False, 2), Evict("b")),
        ((Phase.BUSY, False, 1), (Phase.IDLE, True, 2), Evict("b")),
        ((Phase.BUSY, True, 1), (Phase.BUSY, False, 2), Evict("b")),
        ((Phase.BUSY, False, 1), (Phase.DRAINING, False, 2), Evict("b")),
        ((Phase.DRAINING, False, 1), (Phase.IDLE, False, 2), Evict("b")),
        ((Phase.IDLE,), (Phase.LEAVING,), Wait()),
    ],
)
def test_the_choice_of_a_victim(first, second, verdict):
    occupants = [occupant("a", *first), occupant("b", *second)]
    assert find_room(occupants, slots=2, needed=10, available=50) == verdict
    assert find_room(occupants, slots=3, needed=250, available=50) == verdict
    assert find_room(occupants, slots=3, needed=50, available=50) == Load()


def test_nothing_is_evicted_for_a_model_that_cannot_fit():
    assert find_room([occupant("a", Phase.IDLE)], slots=3, needed=151, available=50) == Refuse(150)
