"""What computing the state's prefix once saves."""

import itertools
from contextlib import closing

from tests.bench.common import (
    Caller,
    bench_store,
    gguf_model,
    print_table,
    race,
    request_bodies,
)
from tests.support.servers import Server


def run(home):
    store, body, serial = bench_store(), request_bodies()["short"], itertools.count(100)
    gguf_model(store)
    with (
        Server(home, models=store.root, log="warning") as server,
        closing(Caller(server.port)) as caller,
    ):

        def ask(questions):
            # 400 tokens, and never the same state twice, so nothing is cached between requests.
            state = f"{next(serial)}. " + " ".join([body["state"]] * 17)
            return caller.post({"model": "bench-gguf", "state": state, "questions": questions})

        times = race(
            {
                "together": lambda: ask(body["questions"]),
                "apart": lambda: [ask(dict([item])) for item in body["questions"].items()],
            },
            5,
        )
    result = (
        f"{times['together']:.2f} s / {times['apart']:.2f} s = "
        f"{times['together'] / times['apart']:.2f}"
    )
    print_table(
        ["SmolVLM-256M's language model, Q8_0", "Result"],
        [["Five questions on a 400-token state, over five uncached passes", result]],
    )
