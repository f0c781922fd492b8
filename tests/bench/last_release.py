"""Today's models against the same names in the last release."""

import itertools
import statistics
import subprocess
from contextlib import closing
from functools import partial

from ollaya.backends.onnx import graph_cache
from ollaya.backends.onnx.session import Session
from ollaya.core.hardware import CPU, Precision
from ollaya.util import machine
from tests.bench.common import (
    Caller,
    calls_for,
    each_fresh,
    print_table,
    race,
    request_bodies,
    timed,
)
from tests.support import earlier, fields, real, tasks
from tests.support.servers import Server, environment
from tests.support.stores import graph_of

_TURN = 10


def run(home):
    store, command = (
        real.library_store("duo:en", "nli:small"),
        earlier.command(earlier.LAST_RELEASE),
    )
    then = {"models": real.CACHE / "releases/models", "hf_endpoint": real.HUB}
    with (
        Server(home / "now", models=store.root, log="warning") as today,
        Server(home / "then", command, log="warning", **then) as old,
    ):
        for name in "duo:en", "nli:small":
            old.pull(name)
        teaching = "teach", "bench-bank", real.shared("intents/banking77-train10.csv")
        teaching += "--column", "text", "--label", "intent"
        today.cli(*teaching)
        subprocess.run(
            [*command, *teaching], env=environment(home, **then), check=True, capture_output=True
        )
        with closing(Caller(today.port)) as ours, closing(Caller(old.port)) as theirs:
            rows = [*_taught((today, old), (ours, theirs)), *_duo((today, old), (ours, theirs))]
    rows.append(_graphs(store, then["models"]))
    print_table(["Measure", "Today", earlier.LAST_RELEASE, "Times as fast"], rows)


def _row(name, now, before, digits=0):
    times = (f"{1000 * seconds:,.{digits}f} ms" for seconds in (now, before))
    return [name, *times, f"{before / now:.2f}"]


def _means(callers, bodies):
    """Return each caller's mean seconds for a request. They take turns at a few requests each."""
    samples = {caller: [] for caller in callers}
    for start in range(0, len(bodies), _TURN):
        for caller, own in samples.items():
            own.extend(timed(partial(caller.post, body)) for body in bodies[start : start + _TURN])
    return map(statistics.fmean, samples.values())


def _peaks(name, servers):
    """Return the row of the newest runners' peak memory."""
    peaks = (machine.process_memory(max(server.runners)).peak for server in servers)
    return [f"{name}: runner's peak memory", *(f"{peak / 1e6:.0f} MB" for peak in peaks), ""]


def _taught(servers, callers):
    bodies = [{"model": "bench-bank", "state": row["state"]} for row in tasks.rows_of("banking77")]
    _means(callers, bodies[:_TURN])
    yield _row("A taught model, the mean over BANKING77's rows", *_means(callers, bodies), 1)
    yield _peaks("A taught model", servers)


def _duo(servers, callers):
    bodies = [row | {"model": "duo:en"} for row in tasks.rows_of("banking77")[::10]]
    # What depends only on the question is computed once, and is left out.
    for body in bodies:
        callers[0].post(body)
    callers[1].post(bodies[0])
    yield _row("`duo:en`, 77 options, the mean over every tenth row", *_means(callers, bodies))
    short = request_bodies()["short"] | {"model": "duo:en"}
    one_noul = {"refund": short["questions"]["refund"]}
    times = race({caller: each_fresh(caller, short) for caller in callers}, 40)
    yield _row("`duo:en`, five questions", *times.values())
    times = race({caller: partial(caller.post, short) for caller in callers}, 10)
    yield _row("`duo:en`, five questions about the request's own state", *times.values())
    passages = {caller: itertools.count() for caller in callers}

    def read_long(caller):
        state = tasks.unrelated_text(next(passages[caller]), words=10_000)
        caller.post(short | {"state": state, "questions": one_noul})

    times = race({caller: partial(read_long, caller) for caller in callers}, 2)
    yield _row("`duo:en`, 10,000 words", *times.values())
    yield _peaks("`duo:en`", servers)
    yield from _house(callers)


def _house(callers):
    """Yield the rows of voice commands beside a house, which is the same in each request."""
    rows = real.shared_rows("structured/applications.jsonl")
    by_kind = {row["kind"]: row for row in rows}
    house = by_kind["entity_name_options"]["state"]
    device = by_kind["entity_name_options"]["questions"]
    domains = sorted({each["domain"] for each in house["entities"]})
    seven = device | {
        "action": by_kind["command_beside_inventory"]["questions"]["q"],
        "area": _choice("Which room is meant?", [*house["areas"], "none_of_these"]),
        "kind": _choice("Which kind of device is meant?", [*domains, "none_of_these"]),
        "target": _choice(
            "What does the command act on?", ["one_device", "a_room", "the_whole_house"]
        ),
        "several": {
            "type": "noul",
            "instructions": "Does the command ask for more than one thing?",
        },
        "text": {"type": "noul", "instructions": "Does the command need a spoken answer?"},
    }
    commands = [row["command"] for row in fields.rows("commands")]
    for name, questions, rounds in ("a command", device, 4), ("seven questions", seven, 2):

        def ask(caller, said, questions=questions):
            state = house | {"command": next(said)}
            caller.post({"model": "duo:en", "state": state, "questions": questions})

        times = race({caller: partial(ask, caller, iter(commands)) for caller in callers}, rounds)
        yield _row(f"`duo:en`, {name} beside 25 devices", *times.values())


def _choice(instructions, labels):
    return {"type": "choice", "instructions": instructions, "criteria": labels}


def _graphs(store, old_store):
    """Return the row of both releases' graphs of `nli:small`, on today's rows."""
    model = store.model(store.settings.name("nli:small"))
    calls = calls_for(store, request_bodies()["short"] | {"model": "nli:small"}, Session)
    (old,) = old_store.glob(f"cache/graph-{model.networks['main'].weights[0].hex}-fp32-*/")

    def running(folder):
        session = Session(folder / graph_cache.GRAPH_FILE, CPU, store.settings.threads, ours=True)
        return lambda: [session.run(*call) for call in calls]

    folders = graph_of(store, model, Precision.FP32), old
    times = race({folder: running(folder) for folder in folders}, 100)
    return _row("`nli:small`'s graph, on the rows of five questions", *times.values())
