"""The sockets, hypercorn, and stopping on a signal."""

import errno
import logging
import math
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import hypercorn.config
import hypercorn.trio
import trio

from ollaya.server.http import connections
from ollaya.settings import Address
from ollaya.util.errors import InvalidInput

log = logging.getLogger("ollaya")

SHUTDOWN_SECONDS = 20
_BACKLOG = 1024


def listen(address: Address, key: str | None, setting: str) -> tuple[list[socket.socket], Address]:
    """Return the listening sockets and the address with its port. `setting` named the address."""
    connections.prepare_process()
    sockets = _bind(address, setting)
    bound = address._replace(port=sockets[0].getsockname()[1], scheme="http", path="")
    if not bound.is_loopback and not key:
        log.warning(
            "anyone who can reach %s can use and change this server; set OLLAYA_API_KEY", bound.url
        )
    return sockets, bound


async def serve_until_signalled(
    app: Any, sockets: list[socket.socket], announce: Callable[[], None]
) -> None:
    config = hypercorn.config.Config()
    config.bind = [f"fd://{listener.detach()}" for listener in sockets]
    config.backlog = _BACKLOG
    config.graceful_timeout = SHUTDOWN_SECONDS
    # Longer than clients keep an idle connection, so that it is never closed under a request.
    config.keep_alive_timeout = 75
    config.keep_alive_max_requests = cast(int, math.inf)
    config.include_server_header = False
    config.errorlog = logging.getLogger("hypercorn")
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:

        async def until_signalled() -> None:
            await anext(signals)
            log.info("stopping: running requests get %d s to finish", SHUTDOWN_SECONDS)
            # A thread that is stuck on a disk cannot be cancelled.
            signal.alarm(SHUTDOWN_SECONDS + 5)

        with suppress(OSError):
            announce()
        await hypercorn.trio.serve(app, config, shutdown_trigger=until_signalled, mode="asgi")


def _bind(address: Address, setting: str) -> list[socket.socket]:
    def bound(host: str, port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )

    try:
        sockets = [bound(address.host, address.port)]
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            remedy = f"change {setting}"
            if setting == "OLLAYA_HOST":
                remedy = f"`ollaya stop` it or {remedy}"
            raise InvalidInput(f"a server is already running at {address.url}; {remedy}") from None
        raise InvalidInput(
            f"{setting} is not valid: cannot listen on {address.url}: {error}"
        ) from None
    if address.host in ("127.0.0.1", "localhost"):
        # Many clients try ::1 first for localhost.
        with suppress(OSError):
            sockets.append(bound("::1", sockets[0].getsockname()[1]))
    return sockets
