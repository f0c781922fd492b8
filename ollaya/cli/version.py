"""`ollaya --version`: the server's version, or else the client's."""

from argparse import Namespace

from ollaya import __version__
from ollaya.cli.output import note, plain
from ollaya.client import Client
from ollaya.util.errors import NoServer


def print_version(arguments: Namespace) -> None:
    try:
        running = Client.from_environment().call("GET", "/api/version")["version"]
    except NoServer:
        running = __version__
        note("Warning: no server is running; this is the client's version")
    print(f"ollaya version is {plain(running)}")
    if running != __version__:
        note(
            f"Warning: the client's version is {__version__}; "
            "`ollaya stop` lets the next command start a new server"
        )
