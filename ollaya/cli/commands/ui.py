"""`ollaya ui`: opens the server's page in a browser."""

import os
import sys
import webbrowser
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from ollaya.cli.connection import connect
from ollaya.cli.output import note
from ollaya.util.errors import Unauthorized

EXAMPLE = "ollaya ui"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(arguments: Namespace) -> None:
    client = connect()
    # The page asks for the key itself.
    with suppress(Unauthorized):
        client.call("GET", "/api/server")
    print(url := f"{client.address.url}/ui", flush=True)
    if arguments.no_browser or (_has_screen() and webbrowser.open(url)):
        return
    note("no browser could be opened here; open that address yourself")
    if client.address.is_loopback:
        port = client.address.port
        note(f"from another computer, first run: ssh -L {port}:localhost:{port} THIS-MACHINE")


def _has_screen() -> bool:
    """Whether a real browser can open. Without a screen, Linux would start a text-only one."""
    return sys.platform != "linux" or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
