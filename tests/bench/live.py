"""A taught model through a pipe, against one HTTP request and against a whole file."""

import itertools
import statistics
from contextlib import closing
from functools import partial

import ollaya
from tests.bench.common import Caller, print_table, race, timed
from tests.support import real
from tests.support.live import LiveRun
from tests.support.pools import read_rows
from tests.support.servers import Server


def run(home):
    store = real.library_store()
    train = real.shared("intents/banking77-train10.csv")
    ollaya.teach("bench-bank", train, label="intent", models=store.root)
    rows = read_rows(real.shared("intents/banking77-test.csv"))
    texts = [" ".join(row["text"].split()) for row in rows]
    lines = "".join(f"{text}\n" for text in texts)
    (home / "in.txt").write_text(lines)
    outputs = (home / f"{number}.jsonl" for number in itertools.count())
    with (
        Server(home, models=store.root, log="warning") as server,
        closing(Caller(server.port)) as caller,
        LiveRun(server, home, "bench-bank", "--lines") as piped,
    ):
        piped.ask(b"hello\n")
        pairs = [
            (
                timed(partial(caller.post, {"model": "bench-bank", "state": text})),
                timed(partial(piped.ask, f"{text}\n".encode())),
            )
            for text in texts[::6]
        ]
        command = partial(server.cli, "run", "bench-bank")
        times = race(
            {
                "file": lambda: command("--input", home / "in.txt", "--output", next(outputs)),
                "pipe": lambda: command("--lines", "--output", next(outputs), stdin=lines),
            },
            3,
        )
    request, line = map(statistics.median, zip(*pairs, strict=True))
    print_table(
        ["Measure", "Piped", "Against", "Times as long"],
        [
            [
                "A line, against one request",
                f"{1000 * line:.1f} ms",
                f"{1000 * request:.1f} ms",
                f"{line / request:.2f}",
            ],
            [
                "3,080 lines, against their file",
                f"{times['pipe']:.2f} s",
                f"{times['file']:.2f} s",
                f"{times['pipe'] / times['file']:.2f}",
            ],
        ],
    )
