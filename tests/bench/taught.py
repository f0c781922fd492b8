"""A taught model against `nli:small`, and how teaching grows with the rows."""

import csv
import json
import time
from contextlib import closing
from functools import partial

import ollaya
from ollaya.util import machine
from tests.bench.common import Caller, bench_store, print_table, race, request_bodies
from tests.support import real
from tests.support.pools import numbered_messages, write_rows
from tests.support.servers import OLLAYA, Server, environment, peak_memory


def _repeat(ask, count):
    for _ in range(count):
        ask()


def _versus(times, count):
    slow, fast = (1000 * seconds / count for seconds in times.values())
    return f"{fast:.1f} ms against {slow:.0f} ms, {slow / fast:.1f}×"


def run(home):
    body = request_bodies()["short"]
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
    print_table(
        ["Taught model", "Result"],
        [
            [
                "Five questions through HTTP, against `nli:small`, in turns of ten",
                _versus(in_tens, 10),
            ],
            ["The same, in turns of one", _versus(lone, 1)],
            ["Runner's peak memory", f"{peak / 1e6:.0f} MB"],
            *_teaching(home),
        ],
    )


def _teaching(home):
    few, models = real.shared("intents/banking77-train10.csv"), real.library_store().root
    with few.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    moments = []
    ollaya.teach(
        "bench-bank",
        rows,
        label="intent",
        models=models,
        progress=lambda stage, *_: moments.append((stage, time.perf_counter())),
    )
    started, *_, encoded = (moment for stage, moment in moments if stage == "encoding")
    yield [
        "770 rows of 77 classes: fitting, against encoding",
        f"{moments[-1][1] - encoded:.2f} s against {encoded - started:.2f} s",
    ]
    write_rows(home / "many.csv", numbered_messages(15_000))
    seconds, peaks = [], []
    for path in few, home / "many.csv":
        command = [*OLLAYA, "teach", "bench-bank", path, "--label", "intent"]
        started = time.perf_counter()
        peaks.append(peak_memory(command, env=environment(home, models=models)))
        seconds.append(time.perf_counter() - started)
    yield [
        "`ollaya teach` on 15,000 rows, against 770; its peak memory",
        f"{seconds[1]:.1f} s against {seconds[0]:.1f} s; {peaks[1] / 1e6:.0f} MB",
    ]
