"""`pull`, `cp` and `rm`."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import flags
from ollaya.cli.output import plain
from ollaya.client import Client


def pull_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    parser.add_argument(
        "--insecure", action="store_true", help="no effect: put http:// in the name instead"
    )


def pull(arguments: Namespace) -> None:
    Client().follow("/api/pull", {"model": arguments.model})


def copy_flags(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("destination", metavar="DESTINATION")


def copy(arguments: Namespace) -> None:
    Client().call(
        "POST", "/api/copy", {"source": arguments.source, "destination": arguments.destination}
    )
    print(plain(f"copied {arguments.source} to {arguments.destination}"))


def remove_flags(parser: ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+")


def remove(arguments: Namespace) -> None:
    client = Client()
    for model in arguments.models:
        client.call("DELETE", "/api/delete", {"model": model})
        print(plain(f"deleted {model}"))
