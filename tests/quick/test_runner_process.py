"""The daemon's deadlines for a runner, on a mock clock."""

import select
import subprocess

import pytest
import trio
import trio.testing

from ollaya.core.hardware import CPU, Placement
from ollaya.core.jobs import Job, RawResult
from ollaya.core.questions import Question
from ollaya.runner import children, messages
from ollaya.runner.messages import Building, Evaluated, Loaded, codec
from ollaya.runner.process import STOP_SECONDS, RunnerProcess
from ollaya.util.errors import Abandoned, InferenceFailed, ModelLoadFailed
from tests.support.servers import wait_until
from tests.support.stores import store_at

LOADED = Loaded(Placement(CPU, "F32"))
PULSE = messages.Pulse()
PING = codec.encode(messages.Ping())


class Child:
    """Says each line after its delay."""

    returncode = None

    def __init__(self, nursery, *lines):
        self.stdin, self.stdout = (
            trio.testing.MemorySendStream(),
            trio.testing.MemoryReceiveStream(),
        )
        nursery.start_soon(self._speak, lines)

    async def _speak(self, lines):
        for delay, message in lines:
            await trio.sleep(delay)
            self.stdout.put_data(codec.encode(message))

    def kill(self):
        self.returncode = -9

    async def wait(self):
        return self.returncode


@pytest.mark.parametrize(("after_building", "ends"), [(199, 10_299), (201, 10_300)])
async def test_building_a_graph_stops_the_load_clock(
    nursery, autojump_clock, tiny_root, after_building, ends
):
    store = store_at(tiny_root / "models", load_timeout=300)
    lines = (100, Building(True)), (10_000, Building(False)), (after_building, LOADED)
    try:
        await RunnerProcess(Child(nursery, *lines), "nli").load(
            store, store.model(store.settings.name("nli"))
        )
    except ModelLoadFailed:
        assert after_building == 201
    assert trio.current_time() == ends


@pytest.mark.parametrize(
    ("stops_after", "is_kept"), [(STOP_SECONDS - 1, True), (STOP_SECONDS + 1, False)]
)
async def test_a_runner_that_ignores_a_cancel_is_replaced(
    nursery, autojump_clock, stops_after, is_kept
):
    pulses = [(5, PULSE)] * 6
    child = Child(nursery, *pulses, (stops_after - 25, messages.Stopped()))
    runner = RunnerProcess(child, "m")
    with pytest.raises(Abandoned):
        await runner.evaluate(b"job", trio.move_on_after(5))
    assert codec.encode(messages.Cancel()) in child.stdin.get_data_nowait()
    assert runner.is_alive == is_kept


@pytest.mark.parametrize("reads", [True, False])
async def test_a_runner_without_progress_is_replaced_while_its_client_waits(
    nursery, autojump_clock, reads
):
    child = Child(nursery)
    if not reads:
        child.stdin, _ = trio.testing.lockstep_stream_one_way_pair()
    runner = RunnerProcess(child, "m")
    with pytest.raises(InferenceFailed, match="no progress"):
        await runner.evaluate(b"job", trio.CancelScope())
    assert trio.current_time() == 30
    assert not runner.is_alive


async def test_a_slow_runner_that_advances_is_kept(nursery, autojump_clock):
    child = Child(nursery, *[(29, PULSE)] * 100, (1, Evaluated.of([RawResult([], 7)])))
    (evaluation,) = await RunnerProcess(child, "m").evaluate(b"job", trio.CancelScope())
    assert evaluation.input_tokens == 7


def test_a_real_runner_answers_a_ping_only_while_it_works(tiny_root):
    store = store_at(tiny_root / "models")
    order = messages.Load(messages.ModelRef.of(store, store.model(store.settings.name("nli"))))
    questions = [Question(str(n), "choice", "a", dict.fromkeys("abcdefgh")) for n in range(256)]
    with subprocess.Popen(
        children.COMMAND, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as child:

        def says_something(after, within):
            child.stdin.write(after)
            ready, _, _ = select.select([child.stdout], [], [], within)
            return ready and child.stdout.readline()

        child.stdin.write(codec.encode(order))
        while b"Loaded" not in child.stdout.readline():
            pass
        wait_until(lambda: not says_something(PING, 0.2))
        child.stdin.write(
            codec.encode(messages.Evaluate(list(questions), Job("nli", "", ()), ["a " * 500]))
        )
        wait_until(lambda: says_something(PING, 0.2))
        child.kill()
