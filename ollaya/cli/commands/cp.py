"""`ollaya cp`: gives a model a second name."""

from argparse import ArgumentParser, Namespace

from ollaya.cli.connection import connect
from ollaya.cli.output import plain

EXAMPLE = "ollaya cp duo:en jev-latest"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("destination", metavar="DESTINATION")


def run(arguments: Namespace) -> None:
    connect().call(
        "POST", "/api/copy", {"source": arguments.source, "destination": arguments.destination}
    )
    print(plain(f"copied {arguments.source} to {arguments.destination}"))
