"""A taught model on a whole file, against sentence-transformers' `encode` with its encoder."""

import csv
import itertools
import sys
from functools import partial

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

import ollaya
from ollaya.backends.onnx.session import Session
from ollaya.core.hardware import CPU
from ollaya.networks.graph import Graph
from ollaya.util import machine
from tests.bench.common import print_table, race
from tests.support import real
from tests.support.servers import Server, peak_memory

# MiniLM-L6's linear layers: attention's four and the two of the MLP, in six layers.
_WEIGHTS = 6 * (4 * 384 * 384 + 2 * 384 * 1536)
_DECIDING = """
import csv, itertools, sys, time, ollaya
texts = [row["text"] for row in csv.DictReader(open(sys.argv[1], encoding="utf-8"))]
with ollaya.load("bench-bank", models=sys.argv[2]) as model:
    started = time.perf_counter()
    for _ in model.decide_many(itertools.chain(*[texts] * int(sys.argv[3]))):
        pass
open(sys.argv[4], "w").write(str(time.perf_counter() - started))
"""


def run(home):
    store, path = real.library_store(), real.shared("intents/banking77-test.csv")
    train = real.shared("intents/banking77-train10.csv")
    ollaya.teach("bench-bank", train, label="intent", models=store.root)
    with path.open(encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    torch.set_num_threads(store.settings.threads)
    theirs, numbers = (
        SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2"),
        itertools.count(),
    )
    with (
        ollaya.load("bench-bank", models=store.root) as model,
        Server(home, models=store.root, log="warning") as server,
    ):
        command = "run", "bench-bank", "--input", path, "--column", "text", "--output"
        times = race(
            {
                "encode": partial(theirs.encode, texts, batch_size=64),
                "many": lambda: list(model.decide_many(texts)),
                "run": lambda: server.cli(*command, home / f"{next(numbers)}.csv"),
            },
            2,
        )
        decisions = list(model.decide_many(texts))
    growth = []
    for repeats in "1", "10":
        arguments = path, store.root, repeats, home / "seconds"
        peak = peak_memory([sys.executable, "-c", _DECIDING, *arguments])
        growth.append((float((home / "seconds").read_text()), peak / 1e6))
    operations = 2 * _WEIGHTS * sum(decision.usage.input_tokens for decision in decisions)
    peak_rate = _int8_peak(home, store.settings.threads)

    def rate(name):
        return (
            f"{len(texts) / times[name]:,.0f} rows a second, {times['encode'] / times[name]:.1f}×"
        )

    print_table(
        ["3,080 messages", "Result"],
        [
            ["sentence-transformers' `encode`", rate("encode")],
            ["`decide_many`", rate("many")],
            ["`ollaya run --input`, with its start", rate("run")],
            [
                "Ten times the rows: time; peak memory",
                f"{growth[1][0] / growth[0][0]:.1f}×; "
                f"{growth[1][1]:.0f} MB against {growth[0][1]:.0f} MB",
            ],
            [
                "`decide_many`'s share of the int8 peak",
                f"{operations / times['many'] / peak_rate:.0%} of {peak_rate / 1e9:.0f} GOP/s",
            ],
        ],
    )


def _int8_peak(home, threads):
    """The operations a second of one large product."""
    side, bound = 2048, 64 if machine.sums_int8_pairs_narrowly() else 127
    with (home / "weights").open("wb") as weights:
        graph = Graph(weights, "weights")
        matrix = np.random.default_rng(0).integers(-bound, bound, (side, side), np.int8)
        product = graph.input("x", np.uint8, "a", "b").op("MatMulIntegerToFloat", matrix, 1.0, 1.0)
    (home / "graph").write_bytes(graph.finish({"y": product}))
    session = Session(home / "graph", CPU, threads, ours=True)
    work = partial(session.run, ["y"], {"x": np.ones((side, side), np.uint8)})
    return 2 * side**3 / race({"": work}, 15)[""]
