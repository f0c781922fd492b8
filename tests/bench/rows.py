"""How saving a label and listing rows grow with a project."""

import itertools
from contextlib import ExitStack, closing

from tests.bench.common import Caller, print_table, race
from tests.support.servers import Server

QUESTIONS = {"team": {"type": "choice", "criteria": ["a", "b"]}}


def run(home):
    works = {}
    callers = []
    with ExitStack() as stack:
        for size in 1000, 100_000:
            server = stack.enter_context(Server(home / str(size), log="warning"))
            callers.append(stack.enter_context(closing(Caller(server.port))))
            works[size] = _works(server, callers[-1], size)
        # The first connection has been idle meanwhile. Each opens again when it is next used.
        for caller in callers:
            caller.close()
        times = {
            name: race({size: works[size][name] for size in works}, 60) for name in works[1000]
        }
    print_table(
        ["Half of the rows labelled", "1,000 rows", "100,000 rows"],
        [
            [name, *(f"{1000 * each:.1f} ms" for each in own.values())]
            for name, own in times.items()
        ],
    )


def _works(server, caller, size):
    lines = (f"message {n} about an order,{'ab  '[n % 4].strip()}\n" for n in range(size))
    data = f"text,team\n{''.join(lines)}".encode()
    named = {"project": server.post("/api/projects/create?name=a.csv", data).json["id"]}
    asked = {"text_columns": ["text"], "questions": QUESTIONS, "label_columns": {"team": "team"}}
    server.post("/api/projects/update", named | asked)

    def rows(**query):
        return caller.post(named | query, "/api/projects/rows")["rows"]

    keys = itertools.cycle([row["id"] for row in rows(labelled=False, count=100)])
    label = named | {"question": "team", "label": "a"}
    return {
        "Saving a label": lambda: caller.post(label | {"row": next(keys)}, "/api/projects/label"),
        "The first page": rows,
        "A page in the middle": lambda: rows(after=size // 2),
        "Suspects first": lambda: rows(suspects_first=True),
        "A search that finds nothing": lambda: rows(search="parcel"),
    }
