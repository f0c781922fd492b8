import http.client
import json
import random
import statistics
import time
from contextlib import closing
from unittest import mock

from ollaya.core.requests import parse_decide
from ollaya.pipeline.local import LocalModel
from tests.support import real, tasks
from tests.support.stores import derive, import_folder, store_at


def request_bodies():
    short = json.loads(real.shared("bench-request.json").read_text())
    return {"short": short, "long": short | {"state": " ".join([short["state"]] * 6)}}


def each_fresh(caller, body):
    """Return a function that sends the request, each time about another customer's message.

    The messages are as long as the request's own state, and the same for every such function.
    """
    texts = iter(
        random.Random(0).sample([row["state"] for row in tasks.rows_of("banking77")], 3000)
    )

    def post():
        words = []
        while len(words) < len(body["state"].split()):
            words += next(texts).split()
        return caller.post(body | {"state": " ".join(words[: len(body["state"].split())])})

    return post


def has(store, name):
    return store.manifest_path(store.settings.name(name)).exists()


def gguf_model(store):
    if not has(store, "bench-gguf"):
        import_folder(store, "bench-gguf", real.gguf(real.INSTRUCT, "q8_0"))
    return "bench-gguf"


def bench_store():
    """nli:small and Laya's network on ModernBERT-base, each in fp32 and int8."""
    store = real.library_store("nli:small", "nli:small-int8", "minilm")
    if not has(store, "bench-laya:int8"):
        import_folder(store, "bench-laya:fp32", real.laya_on_modernbert_base())
        derive(store, "bench-laya:int8", "bench-laya:fp32", parameters={"precision": "int8"})
    return store_at(store.root)


class Caller:
    """One kept-alive connection, as an SDK has."""

    def __init__(self, port):
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def post(self, body, path="/api/decide"):
        self._connection.request("POST", path, json.dumps(body).encode())
        response = self._connection.getresponse()
        data = response.read()
        assert response.status == 200, data
        return json.loads(data)

    def close(self):
        self._connection.close()


def calls_for(store, body, owner):
    """Return the arguments of each call of `owner.run` for a request that was made before."""
    with closing(LocalModel(store, body["model"])) as model:
        model.decide(parse_decide(body))
        with mock.patch.object(owner, "run", autospec=True, side_effect=owner.run) as run:
            model.decide(parse_decide(body))
    return [call.args[1:] for call in run.call_args_list]


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def race(contenders, rounds):
    """Median seconds. Contenders take turns, so a noisy moment slows them all alike."""
    samples = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            samples[name].append(timed(work))
    return {name: statistics.median(times[1:]) for name, times in samples.items()}


def print_table(header, rows):
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |")
    print(flush=True)
