"""`ollaya cp`: gives a model a second name."""

from argparse import ArgumentParser, Namespace

from ollaya.cli.output import plain
from ollaya.client import Client


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("destination", metavar="DESTINATION")


def run(arguments: Namespace) -> None:
    Client().call(
        "POST", "/api/copy", {"source": arguments.source, "destination": arguments.destination}
    )
    print(plain(f"copied {arguments.source} to {arguments.destination}"))
