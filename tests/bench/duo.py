"""`duo:en` against transformers' zero-shot pipeline and `nli:small`."""

import itertools
from contextlib import closing
from functools import partial

import torch
import transformers

from ollaya.util import machine
from tests.bench.common import Caller, print_table, race, request_bodies
from tests.support import real, tasks
from tests.support.servers import Server


def run(home):
    store = real.library_store("duo:en", "nli:small", "minilm:l6-int8")
    rows, short = tasks.rows_of("banking77", 12), request_bodies()["short"]
    torch.set_num_threads(store.settings.threads)
    pipeline = transformers.pipeline(
        "zero-shot-classification",
        str(real.hub_files("MoritzLaurer/deberta-v3-base-zeroshot-v2.0")),
        dtype=torch.float32,
    )
    labels = [label.replace("_", " ") for label in rows[0]["questions"]["q"]["criteria"]]
    with (
        Server(home, models=store.root, log="warning") as server,
        closing(Caller(server.port)) as caller,
    ):

        def each_row(ask):
            remaining = itertools.cycle(rows)
            return lambda: ask(next(remaining))

        caller.post({"model": "duo:en"})
        (runner,) = server.runners
        five = race(
            {m: partial(caller.post, short | {"model": m}) for m in ("duo:en", "nli:small")}, 30
        )
        wide = race(
            {
                "duo": each_row(lambda row: caller.post(row | {"model": "duo:en"})),
                "encoder": each_row(lambda row: caller.post(row | {"model": "minilm:l6-int8"})),
                "pipeline": each_row(lambda row: pipeline(row["state"], labels)),
            },
            len(rows) - 1,
        )
        peaks, seconds = [machine.process_memory(runner).peak], []
        for words in 1000, 10_000:
            asked = {"refund": short["questions"]["refund"]}
            body = {
                "model": "duo:en",
                "state": tasks.unrelated_text(0, words=words),
                "questions": asked,
            }
            seconds.append(race({"": partial(caller.post, body)}, 1)[""])
            peaks.append(machine.process_memory(runner).peak)
    ms = {key: 1000 * value for key, value in (five | wide).items()}
    print_table(
        ["`duo:en`", "Result"],
        [
            [
                "Five questions, against `nli:small` in fp32",
                f"{ms['duo:en']:.0f} ms against {ms['nli:small']:.0f} ms, "
                f"{ms['duo:en'] / ms['nli:small']:.2f}",
            ],
            [
                "77 options, against the zero-shot pipeline",
                f"{ms['duo']:.0f} ms against {ms['pipeline']:,.0f} ms, "
                f"{ms['pipeline'] / ms['duo']:.0f}×",
            ],
            ["77 options by `minilm:l6-int8` alone", f"{ms['encoder']:.1f} ms"],
            ["Runner's peak memory", f"{peaks[0] / 1e6:.0f} MB"],
            [
                "A noul about 1,000 and 10,000 words: time; peak memory",
                "{:.2f} s, {:.1f} s; {:.0f} MB, {:.0f} MB".format(
                    *seconds, *(p / 1e6 for p in peaks[1:])
                ),
            ],
        ],
    )
