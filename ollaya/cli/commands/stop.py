"""`ollaya stop`: unloads a model, or stops the user's own server."""

import fcntl
import os
import signal
from argparse import ArgumentParser, Namespace

from ollaya.cli.connection import connect
from ollaya.cli.output import note
from ollaya.client import Client
from ollaya.util.errors import NoServer

EXAMPLE = "ollaya stop duo:en"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?")


def run(arguments: Namespace) -> None:
    if arguments.model:
        connect().keep_loaded(arguments.model, 0)
        return
    client = Client.from_environment()
    if not (client.address.is_loopback and _stop_own_server(client)):
        try:
            client.call("GET", "/api/version")
        except NoServer:
            note("no server is running")
            return
        raise NoServer(
            f"the server at {client.address.url} is not yours; stop it where it was started"
        )
    note("stopped the server")


def _stop_own_server(client: Client) -> bool:
    """Stop the server that this user started, and return whether there was one.

    A running server holds the lock on its file, so a stale number is never signalled.
    """
    try:
        with client.address.pid_file.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                os.kill(int(file.read()), signal.SIGTERM)
                fcntl.flock(file, fcntl.LOCK_SH)
                return True
    except FileNotFoundError:
        pass
    return False
