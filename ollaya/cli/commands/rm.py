"""`ollaya rm`: removes models."""

from argparse import ArgumentParser, Namespace

from ollaya.cli.output import plain
from ollaya.client import Client


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+")


def run(arguments: Namespace) -> None:
    client = Client()
    for model in arguments.models:
        client.call("DELETE", "/api/delete", {"model": model})
        print(plain(f"deleted {model}"))
