"""`ollaya serve`: the sockets, the log, hypercorn, and stopping."""

import errno
import logging
import math
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

import hypercorn.config
import hypercorn.trio
import trio
from attrs import evolve

from ollaya import __version__, machine
from ollaya.address import Address
from ollaya.errors import InvalidInput
from ollaya.runner import preparing
from ollaya.server import connections
from ollaya.server.app import App
from ollaya.server.scripted import Script
from ollaya.server.state import ServerState
from ollaya.settings import Settings
from ollaya.store import files

log = logging.getLogger("ollaya")

SHUTDOWN_SECONDS = 20
_BACKLOG = 1024


def serve(settings: Settings) -> None:
    _start_log(settings)
    if len(settings.preload) > settings.max_loaded_models:
        raise InvalidInput("OLLAYA_PRELOAD names more models than OLLAYA_MAX_LOADED_MODELS allows")
    script = Script(settings.script) if settings.script else None
    preparing.require_device(settings.device)
    connections.prepare_process()
    machine.map_large_blocks()
    sockets = _bind(settings.address)
    address = settings.address._replace(port=sockets[0].getsockname()[1], scheme="http", path="")
    if not address.is_loopback and not settings.api_key:
        log.warning(
            "anyone who can reach %s can use and change this server; set OLLAYA_API_KEY",
            address.url,
        )
    with _pid_file(address) if settings.address.port else ExitStack():
        trio.run(_serve, evolve(settings, address=address), script, sockets)


async def _serve(settings: Settings, script: Script | None, sockets: list[socket.socket]) -> None:
    config = hypercorn.config.Config()
    config.bind = [f"fd://{listener.detach()}" for listener in sockets]
    config.backlog, config.graceful_timeout = _BACKLOG, SHUTDOWN_SECONDS
    # Longer than clients keep an idle connection, so that it is never closed under a request.
    config.keep_alive_timeout, config.keep_alive_max_requests = 75, cast(int, math.inf)
    config.include_server_header = False
    config.errorlog = logging.getLogger("hypercorn")
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:

        async def until_signalled() -> None:
            await anext(signals)
            log.info("stopping: running requests get %d s to finish", SHUTDOWN_SECONDS)
            # A thread that is stuck on a disk cannot be cancelled.
            signal.alarm(SHUTDOWN_SECONDS + 5)

        async with trio.open_nursery() as nursery:
            app: Any = App(ServerState(settings, nursery, script))
            log.info(
                "Ollaya %s, store %s, %d threads a model",
                __version__,
                settings.models,
                settings.threads,
            )
            with suppress(OSError):
                print(f"Ollaya is listening on {settings.address.url}", flush=True)
            await hypercorn.trio.serve(app, config, shutdown_trigger=until_signalled, mode="asgi")
            nursery.cancel_scope.cancel()


def _bind(address: Address) -> list[socket.socket]:
    def listen(host: str, port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )

    try:
        sockets = [listen(address.host, address.port)]
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InvalidInput(
                f"a server is already running at {address.url}; "
                "`ollaya stop` it or change OLLAYA_HOST"
            ) from None
        raise InvalidInput(
            f"OLLAYA_HOST is not valid: cannot listen on {address.url}: {error}"
        ) from None
    if address.host in ("127.0.0.1", "localhost"):
        # Many clients try ::1 first for localhost.
        with suppress(OSError):
            sockets.append(listen("::1", sockets[0].getsockname()[1]))
    return sockets


@contextmanager
def _pid_file(address: Address) -> Iterator[None]:
    """For `ollaya stop`. The lock shows that the number is still this server's."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.enter_context(files.locked(address.pid_file, when_busy=files.give_up))
            address.pid_file.write_text(str(os.getpid()))
        yield


def _start_log(settings: Settings) -> None:
    handler: logging.Handler = logging.StreamHandler(sys.stderr)
    if settings.log_dir:
        try:
            settings.log_dir.mkdir(parents=True, exist_ok=True)
            handler = logging.FileHandler(settings.log_dir / "server.log", encoding="utf-8")
        except OSError as error:
            raise InvalidInput(f"OLLAYA_LOG_DIR is not valid: {error}") from None
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    log.setLevel(settings.log_level.upper())
