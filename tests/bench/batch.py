"""A taught model on a whole file, against sentence-transformers' `encode` with its encoder."""

import itertools
import statistics
import sys
from functools import partial

import torch
from sentence_transformers import SentenceTransformer

import ollaya
from tests.bench.common import print_table, race
from tests.support import real
from tests.support.pools import read_rows
from tests.support.servers import Server, peak_memory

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
    taught = ollaya.teach("bench-bank", train, label="intent", models=store.root).details
    rows = read_rows(path)
    texts = [row["text"] for row in rows]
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
            3,
        )
        decisions = list(model.decide_many(texts))
    growth = []
    for repeats in "1", "10":
        arguments = path, store.root, repeats, home / "seconds"
        peak = peak_memory([sys.executable, "-c", _DECIDING, *arguments])
        growth.append((float((home / "seconds").read_text()), peak / 1e6))
    accuracy = statistics.fmean(
        decision.answers["intent"].choice == row["intent"]
        for decision, row in zip(decisions, rows, strict=True)
    )
    home_requests = real.shared("intents/hwu64-test.csv")
    outside = ollaya.evaluate("bench-bank", home_requests, out_of_scope=True, models=store.root)
    declined = outside.details["out_of_scope"]["intent"]["declined"]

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
            ["The share that takes the fast path, by `teach`", f"{taught['quick_share']:.2f}"],
            ["Accuracy; the share of HWU64 declined", f"{accuracy:.4f}; {declined:.4f}"],
        ],
    )
