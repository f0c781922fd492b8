"""What the daemon and the CLI cost, and how the work scales."""

import json
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from ollaya.util import machine
from tests.bench.common import Caller, bench_store, print_table, race, request_bodies, timed
from tests.support import tiny
from tests.support.servers import Server, environment, free_port, wait_until
from tests.support.stores import import_folder


def run(home):
    store, body = bench_store(), request_bodies()["short"]
    import_folder(store, "bench-tiny", tiny.deberta(home / "tiny"))
    with (
        Server(home, models=store.root, log="warning") as server,
        closing(Caller(server.port)) as caller,
    ):
        rows = [
            _overhead(caller, body),
            _listing(server),
            *_scaling(server, caller, body),
            _two_busy(server, body),
        ]
        rows += [_idle(server), _beside_large_bodies(server)]
    print_table(["Measure", "Result"], rows)


def _overhead(caller, body):
    port, body = free_port(), body | {"model": "bench-tiny"}
    with subprocess.Popen([sys.executable, "-m", "tests.bench.bare_app", str(port)]) as bare_server:
        try:
            wait_until(lambda: _is_listening(port))
            bare, ours, theirs = Caller(port), [], []
            for _ in range(500):
                started = time.perf_counter()
                in_model = caller.post(body)["eval_duration"] / 1e9
                ours.append(time.perf_counter() - started - in_model)
                theirs.append(timed(partial(bare.post, body)))
        finally:
            bare_server.kill()
    added, floor = statistics.median(ours), statistics.median(theirs)
    return [
        "Round trip outside the model, over a bare hypercorn app's",
        f"{added * 1e3:.2f} ms / {floor * 1e3:.2f} ms = {added / floor:.2f}",
    ]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _listing(server):
    start = partial(
        subprocess.run,
        env=environment(server.home, host=server.url),
        check=True,
        stdout=subprocess.DEVNULL,
    )
    times = race(
        {
            "list": partial(start, [Path(sys.executable).with_name("ollaya"), "list"]),
            "imports": partial(
                start, [sys.executable, "-c", "import argparse, json, http.client, attrs"]
            ),
        },
        20,
    )
    return [
        "`ollaya list`, over importing argparse, json, http.client and attrs",
        f"{times['list'] * 1e3:.0f} ms / {times['imports'] * 1e3:.0f} ms = "
        f"{times['list'] / times['imports']:.2f}",
    ]


def _scaling(server, caller, body):
    def asking(copies):
        questions = {
            # Questions in the same words would be judged once.
            f"{key}{copy}": q | {"instructions": f"{copy}. {q['instructions']}"}
            for copy in range(copies)
            for key, q in body["questions"].items()
        }
        return partial(caller.post, body | {"model": "nli:small", "questions": questions})

    before = set(server.runners)
    times = race({1: asking(1), 10: asking(10)}, 5)
    yield ["50 questions over 5, `nli:small`", f"{times[10] / times[1]:.1f}"]
    (runner,) = set(server.runners) - before
    resting = machine.process_memory(runner).resident
    options = {"q": {"type": "choice", "criteria": [f"option {i}" for i in range(255)]}}
    asking(51)()
    caller.post(body | {"model": "nli:small", "questions": options})
    many = machine.process_memory(runner).peak
    caller.post(body | {"model": "nli:small", "state": body["state"] * 30})
    after = machine.process_memory(runner)
    yield [
        "Memory added at the peak of 255 questions, then 255 options",
        f"{(many - resting) / 1e6:.0f} MB",
    ]
    yield [
        "Memory added at the peak of 512-token rows, and afterwards",
        f"{(after.peak - resting) / 1e6:.0f} MB, {(after.resident - resting) / 1e6:.0f} MB",
    ]


def _two_busy(server, body):
    def burst(name):
        with closing(Caller(server.port)) as caller:
            for _ in range(8):
                caller.post(body | {"model": name})

    names = "nli:small", "bench-laya:fp32"
    with ThreadPoolExecutor(2) as pool:
        times = race(
            {
                "in turn": lambda: list(map(burst, names)),
                "at once": lambda: list(pool.map(burst, names)),
            },
            3,
        )
    return [
        "Two busy models at once, over the same work in turn",
        f"{times['at once'] / times['in turn']:.2f}",
    ]


def _beside_large_bodies(server):
    # Many small values are the slowest kind of body to parse.
    body = json.dumps({"model": "none", "state": [[0.5, "x" * 125]] * 60_000}).encode()
    with ThreadPoolExecutor(1) as pool:
        sending, times = (
            pool.submit(lambda: [server.post("/api/decide", body).status for _ in range(20)]),
            [],
        )
        while not sending.done():
            times.append(timed(partial(server.get, "/")) * 1000)
    assert set(sending.result()) == {404}
    return [
        "`GET /` while another client sends 8 MiB bodies: median; worst",
        f"{statistics.median(times):.0f} ms; {max(times):.0f} ms",
    ]


def _idle(server):
    def cpu_nanoseconds():
        threads = (
            task
            for pid in (server.process.pid, *server.runners)
            for task in Path(f"/proc/{pid}/task").iterdir()
        )
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)

    # trio's worker threads end after ten idle seconds.
    time.sleep(11)
    before = cpu_nanoseconds()
    time.sleep(5)
    used, memory = (
        (cpu_nanoseconds() - before) / 1e6,
        machine.process_memory(server.process.pid).resident,
    )
    return [
        "Idle daemon's memory; its and its runners' CPU time in 5 s",
        f"{memory / 1e6:.0f} MB; {used:.1f} ms",
    ]
