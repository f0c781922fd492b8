"""The daemon's deadlines for a runner, on a mock clock."""

import pytest
import trio
import trio.testing

from ollaya.decision.jobs import Job
from ollaya.errors import Abandoned, ModelLoadFailed
from ollaya.runner import children
from ollaya.runner.workshop import BUILDING, BUILT
from ollaya.server.runner_process import STOP_SECONDS, RunnerProcess
from tests.support.stores import store_at

LOADED = {"result": {"device": "cpu", "precision": "fp32"}}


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
            self.stdout.put_data(children.line(message))

    def kill(self):
        self.returncode = -9

    async def wait(self):
        return self.returncode


@pytest.mark.parametrize(("after_building", "ends"), [(199, 10_299), (201, 10_300)])
async def test_building_a_graph_stops_the_load_clock(
    nursery, autojump_clock, tiny_root, after_building, ends
):
    store = store_at(tiny_root / "models", load_timeout=300)
    lines = (100, {"note": BUILDING}), (10_000, {"note": BUILT}), (after_building, LOADED)
    try:
        await RunnerProcess(Child(nursery, *lines)).load(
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
    child = Child(nursery, (5 + stops_after, {"abandoned": True}))
    runner = RunnerProcess(child)
    with pytest.raises(Abandoned):
        await runner.evaluate(Job("m", "", []), trio.move_on_after(5))
    assert (child.stdin.get_data_nowait().endswith(children.CANCEL), runner.is_alive) == (
        True,
        is_kept,
    )
