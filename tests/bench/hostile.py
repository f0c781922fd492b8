"""The time and memory of the hardest states, on each kind of tokenizer."""

import time

from ollaya.util import machine
from tests.bench.common import bench_store, gguf_model, print_table
from tests.support import real
from tests.support.hostile import STATES
from tests.support.servers import Server

NOUL = {"refund": {"type": "noul", "instructions": "The customer asks for a refund."}}


def measure(server, model, state):
    """Seconds, the bytes added to the runner's peak, and the status, on a fresh runner."""
    server.post("/api/decide", {"model": model, "keep_alive": 0})
    server.decide(model, "Hello.", NOUL)
    before, started = machine.process_memory(server.runners[0]).peak, time.perf_counter()
    reply = server.post("/api/decide", {"model": model, "state": state, "questions": NOUL})
    seconds = time.perf_counter() - started
    return seconds, machine.process_memory(server.runners[0]).peak - before, reply.status


def run(home):
    real.library_store("flan:base")
    store, rows = bench_store(), []
    with Server(home, models=store.root) as server:
        for model in "nli:small", "flan:base", "bench-laya:fp32", gguf_model(store):
            results = [measure(server, model, make()) for make in STATES.values()]
            server.post("/api/decide", {"model": model, "keep_alive": 0})
            seconds, added, _ = map(max, zip(*results, strict=True))
            rows.append([model, f"{seconds:.1f} s", f"{added / 1e6:.0f} MB"])
    print_table(["The hardest states", "Longest time", "Most memory added"], rows)
