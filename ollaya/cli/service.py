"""`serve`, `stop` and `--version`."""

import fcntl
import os
import signal
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya import __version__
from ollaya.cli.output import note, plain
from ollaya.client import Client, NoServer


def serve_flags(parser: ArgumentParser) -> None:
    parser.epilog = "Settings are environment variables, such as OLLAYA_HOST and OLLAYA_MODELS."
    parser.add_argument(
        "--script", type=Path, metavar="FILE", help="also serve the test double `scripted`"
    )


def serve(arguments: Namespace) -> None:
    from attrs import evolve

    from ollaya.server import serve as server
    from ollaya.settings import Settings

    settings = Settings.from_environment()
    server.serve(evolve(settings, script=arguments.script or settings.script))


def stop_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?")


def stop(arguments: Namespace) -> None:
    if arguments.model:
        Client().call("POST", "/api/decide", {"model": arguments.model, "keep_alive": 0})
        return
    client = Client(may_start=False)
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
    """A running server holds the lock on its file, so a stale number is never signalled."""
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


def version(arguments: Namespace) -> None:
    try:
        running = Client(may_start=False).call("GET", "/api/version")["version"]
    except NoServer:
        running = __version__
        note("Warning: no server is running; this is the client's version")
    print(f"ollaya version is {plain(running)}")
    if running != __version__:
        note(
            f"Warning: the client's version is {__version__}; "
            "`ollaya stop` lets the next command start a new server"
        )
