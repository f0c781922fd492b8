"""`pull`, `cp` and `rm`."""

from argparse import Namespace

from ollaya.cli.client import Client
from ollaya.cli.output import plain


def pull(arguments: Namespace) -> None:
    Client().follow("/api/pull", {"model": arguments.model})


def copy(arguments: Namespace) -> None:
    Client().call(
        "POST", "/api/copy", {"source": arguments.source, "destination": arguments.destination}
    )
    print(plain(f"copied {arguments.source} to {arguments.destination}"))


def remove(arguments: Namespace) -> None:
    client = Client()
    for model in arguments.models:
        client.call("DELETE", "/api/delete", {"model": model})
        print(plain(f"deleted {model}"))
