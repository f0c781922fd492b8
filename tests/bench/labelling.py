"""`ollaya label`: the wait after a key, and how its start grows with the rows."""

import json
import random
import statistics
import time
from functools import partial

from tests.bench.common import print_table, timed
from tests.support import pools
from tests.support.servers import OLLAYA, environment, peak_memory
from tests.support.terminal import Terminal


def run(home):
    pool, settings = pools.public("banking77"), environment(home, models=pools.models())
    flags = "--column", "text", "--questions", json.dumps(pool.questions)
    with Terminal(
        ["label", pool.path, "--labels", home / "keys.csv", *flags], env=settings
    ) as terminal:
        terminal.screen()
        waits = [timed(partial(terminal.press, "\r")) for _ in range(200)]

    def start(path):
        started = time.perf_counter()
        command = [
            *OLLAYA,
            "label",
            path,
            "--labels",
            path.with_suffix(".tsv"),
            *flags,
            "--next",
            "25",
        ]
        peak = peak_memory(command, env=settings)
        return time.perf_counter() - started, peak

    for count in 10_000, 100_000:
        texts = random.Random(0).choices(list(pool.hidden), k=count)
        pools.write_rows(
            home / f"{count}.csv", [{"text": f"{text} {n}"} for n, text in enumerate(texts)]
        )
    (small, _), (large, peak), (again, _) = (
        start(home / f"{n}.csv") for n in (10_000, 100_000, 100_000)
    )
    print_table(
        ["`ollaya label`, 77 labels", "Result"],
        [
            [
                "From a key to the next row, on 3,000 rows: median; worst of 200",
                f"{1000 * statistics.median(waits):.0f} ms; {1000 * max(waits):.0f} ms",
            ],
            [
                "The first start on 100,000 rows, over 10,000; its peak memory",
                f"{large:.0f} s / {small:.0f} s = {large / small:.1f}; {peak / 1e6:.0f} MB",
            ],
            ["The second start on 100,000 rows", f"{again:.0f} s"],
        ],
    )
