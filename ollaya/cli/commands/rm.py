"""`ollaya rm`: removes models."""

from argparse import ArgumentParser, Namespace

from ollaya.cli.connection import connect
from ollaya.cli.output import plain

EXAMPLE = "ollaya rm duo:en"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+")


def run(arguments: Namespace) -> None:
    client = connect()
    for model in arguments.models:
        client.call("DELETE", "/api/delete", {"model": model})
        print(plain(f"deleted {model}"))
