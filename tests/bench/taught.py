"""A taught model against `nli:small`."""

import json
from contextlib import closing
from functools import partial

from ollaya import machine
from tests.bench.common import Caller, bench_store, print_table, race, request_bodies
from tests.support import real
from tests.support.servers import Server


def _repeat(ask, count):
    for _ in range(count):
        ask()


def _versus(times, count):
    slow, fast = (1000 * seconds / count for seconds in times.values())
    return f"{fast:.1f} ms against {slow:.0f} ms, {slow / fast:.1f}×"


def run(home):
    body, data = request_bodies()["short"], real.shared("eval/spam.jsonl")
    states = (row["state"] for row in real.shared_rows("eval/intent.jsonl")[:40])
    (home / "rows.jsonl").write_text(
        "".join(json.dumps(body | {"state": state}) + "\n" for state in states)
    )
    with Server(home, models=bench_store().root, log="warning") as server:
        server.cli("teach", "bench-taught", home / "rows.jsonl", "--teacher", "nli:small-int8")
        with closing(Caller(server.port)) as caller:
            caller.post({"model": "bench-taught"})
            (runner,) = server.runners
            asking = {
                name: partial(caller.post, body | {"model": name})
                for name in ("nli:small", "bench-taught")
            }
            # A lone request finds the CPU's caches emptied by the other model's turn.
            lone, in_tens = (
                race(asking, 30),
                race({name: partial(_repeat, ask, 10) for name, ask in asking.items()}, 10),
            )
        peak = machine.process_memory(runner).peak
        # One yes/no question a row is the least that nli:small can be asked.
        commands = race(
            {
                "teach": partial(server.cli, "teach", "bench-spam", data),
                "ask": partial(server.cli, "eval", "nli:small", data),
            },
            3,
        )
    print_table(
        ["Taught model", "Result"],
        [
            [
                "Five questions through HTTP, against `nli:small`, in turns of ten",
                _versus(in_tens, 10),
            ],
            ["The same, in turns of one", _versus(lone, 1)],
            ["Runner's peak memory", f"{peak / 1e6:.0f} MB"],
            [
                "Teaching 150 rows, against asking `nli:small` about them",
                f"{commands['teach']:.1f} s against {commands['ask']:.1f} s",
            ],
        ],
    )
