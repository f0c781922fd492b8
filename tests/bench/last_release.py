"""`duo:en` against the same name in the last release."""

from contextlib import closing
from functools import partial

from tests.bench.common import Caller, print_table, race, request_bodies
from tests.support import earlier, real, tasks
from tests.support.servers import Server


def run(home):
    short = request_bodies()["short"] | {"model": "duo:en"}
    one_noul = {"refund": short["questions"]["refund"]}
    long = short | {"state": tasks.unrelated_text(0, words=10_000), "questions": one_noul}
    then = {"models": real.CACHE / "releases/models", "hf_endpoint": real.HUB}
    with (
        Server(home / "now", models=real.library_store("duo:en").root, log="warning") as today,
        Server(home / "then", earlier.command(earlier.LAST_RELEASE), log="warning", **then) as old,
    ):
        old.pull("duo:en")
        with closing(Caller(today.port)) as ours, closing(Caller(old.port)) as theirs:
            rows = []
            for name, body, rounds in ("Five questions", short, 30), ("10,000 words", long, 2):
                now, before = race(
                    {caller: partial(caller.post, body) for caller in (ours, theirs)}, rounds
                ).values()
                rows.append([name, f"{1000 * now:,.0f} ms", f"{now / before:.2f}"])
    print_table(["`duo:en`", "Time", f"Over {earlier.LAST_RELEASE}"], rows)
