"""`ollaya rm`: removes models."""

from argparse import ArgumentParser, Namespace
from collections import deque

from ollaya.cli.connection import connect
from ollaya.cli.output import plain
from ollaya.util.errors import InvalidInput

EXAMPLE = "ollaya rm duo:en"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+")


def run(arguments: Namespace) -> None:
    client = connect()
    waiting = deque(arguments.models)
    refusals = 0
    while waiting:
        model = waiting.popleft()
        try:
            client.call("DELETE", "/api/delete", {"model": model})
        except InvalidInput:
            # A fallback can go once its cascade has, which may be named later.
            if (refusals := refusals + 1) > len(waiting):
                raise
            waiting.append(model)
        else:
            refusals = 0
            print(plain(f"deleted {model}"))
