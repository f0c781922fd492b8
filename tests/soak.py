"""`make soak`: mixed requests from many clients, some unruly, while models come and go."""

import collections
import os
import random
import signal
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from fuzz.conversations import hold, invent
from ollaya.util import machine
from tests.support.servers import Server, wait_until
from tests.support.stores import QUESTIONS, TICKET, fill_with_tiny_models

CLIENTS = 64
WARM_UP = 3000
STATES = [f"{TICKET} {word}" for word in ("bug", "crash", "plan", "help", "urgent", "calm")]
# "twin" is a copy of "modern" that comes and goes.
MODELS = {"nli": 40, "laya": 40, "twin": 4, "modern": 4, "flan": 1}


def one_request(server, expected, number):
    chance = random.Random(number)
    model, state, roll = (
        chance.choices(list(MODELS), MODELS.values())[0],
        chance.choice(STATES),
        chance.random(),
    )
    body = {"model": model, "state": state, "questions": QUESTIONS}
    if roll > 0.9:
        hold(server.port, invent(number))
        return "unruly"
    if roll < 0.03:
        server.begin("POST", "/api/decide", body).close()
        return "left early"
    if roll < 0.05:
        reply = (
            server.delete("twin")
            if roll < 0.04
            else server.post("/api/copy", {"source": "modern", "destination": "twin"})
        )
        assert reply.status in (200, 404), reply.data
        return "deleted or copied"
    if roll < 0.10:
        reply = server.get(chance.choice(["/api/ps", "/api/tags", "/metrics"]))
        assert reply.status == 200, server.log[-3000:]
        return "inspected"
    if roll < 0.13:
        assert server.post("/api/decide", body | {"state": 1}).status == 422
        return "INVALID_REQUEST"
    reply = server.post(
        chance.choice(["/api/decide", "/v1/systemone"]),
        body | ({"keep_alive": 0} if roll < 0.15 else {}),
    )
    if reply.status == 200:
        assert reply.json["answers"] == expected["modern" if model == "twin" else model, state]
        return "right answer"
    code = reply.json["code"]
    was_killed = (
        code in ("INFERENCE_FAILED", "MODEL_LOAD_FAILED") and "was killed" in reply.json["error"]
    )
    assert was_killed or (code, model) == ("MODEL_NOT_FOUND", "twin"), reply.data
    return code


def kill_runners(server, done):
    chance = random.Random(0)
    while not done.wait(5):
        with suppress(IndexError, ProcessLookupError):
            os.kill(chance.choice(server.runners), signal.SIGKILL)


def burst(server, pool, expected, numbers):
    done = threading.Event()
    pool.submit(kill_runners, server, done)
    try:
        return collections.Counter(pool.map(partial(one_request, server, expected), numbers))
    finally:
        done.set()


def at_rest(server):
    wait_until(lambda: server.metric("requests_in_flight") == server.metric("requests_queued") == 0)
    for model in MODELS:
        server.post("/api/decide", {"model": model, "keep_alive": 0})
    wait_until(lambda: server.connections == 0)
    time.sleep(2)
    pid = server.process.pid
    return (
        machine.process_memory(pid).resident / 1e6,
        len(server.descriptors),
        len(server.runners),
    )


def main(total):
    with tempfile.TemporaryDirectory() as folder:
        fill_with_tiny_models(home := Path(folder))
        with (
            Server(home, log="warning", keep_alive="1s", threads=1) as server,
            ThreadPoolExecutor(CLIENTS + 1) as pool,
        ):
            expected = {
                (m, s): server.decide(m, s, QUESTIONS)["answers"]
                for m in MODELS
                if m != "twin"
                for s in STATES
            }
            # The first burst grows the heap to its working size.
            burst(server, pool, expected, range(-WARM_UP, 0))
            before, started = at_rest(server), time.monotonic()
            outcomes = burst(server, pool, expected, range(total))
            print(
                f"{total} requests in {time.monotonic() - started:.0f} s: "
                f"{dict(outcomes.most_common())}"
            )
            after = at_rest(server)
            print(
                (
                    "daemon MB, descriptors, runners: {:.1f}, {}, {} before; {:.1f}, {}, {} after"
                ).format(*before, *after)
            )
            assert "bug" not in server.log, server.log[-3000:]
            assert after[0] < before[0] + 5
            assert after[1:] == before[1:]


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20_000)
