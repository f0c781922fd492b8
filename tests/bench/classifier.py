"""A classifier from the hub in int8, against transformers' pipeline."""

import itertools
from contextlib import closing

import torch
import transformers

from tests.bench.common import Caller, print_table, race
from tests.support import real
from tests.support.servers import Server
from tests.support.stores import derive

_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def run(home):
    store = real.library_store(f"hf.co/{_SST2}")
    derive(store, "bench-sst2", f"hf.co/{_SST2}", parameters={"precision": "int8"})
    torch.set_num_threads(store.settings.threads)
    pipeline = transformers.pipeline("text-classification", _SST2)
    texts = [row["state"] for row in real.shared_rows("eval/sentiment.jsonl")]
    ours, theirs = itertools.cycle(texts), itertools.cycle(texts)
    with (
        Server(home, models=store.root, log="warning") as server,
        closing(Caller(server.port)) as caller,
    ):
        one = {
            "ours": lambda: caller.post({"model": "bench-sst2", "state": next(ours)}),
            "theirs": lambda: pipeline(next(theirs)),
        }
        whole = {
            "ours": lambda: caller.post(
                {"model": "bench-sst2", "states": texts}, "/api/decide/batch"
            ),
            "theirs": lambda: pipeline(texts, batch_size=32),
        }
        times = {"One review": race(one, len(texts)), "150 reviews at once": race(whole, 2)}
    rows = [
        [name, f"{1000 * a:,.0f} ms against {1000 * b:,.0f} ms, {b / a:.1f}×"]
        for name, (a, b) in ((name, each.values()) for name, each in times.items())
    ]
    print_table(["DistilBERT for SST-2", "Through HTTP, against the pipeline"], rows)
