"""One POST within a deadline. It takes no proxy and follows no redirect, so the key stays put."""

import http.client
import socket
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from email.message import Message
from typing import NamedTuple

from ollaya.settings import Address
from ollaya.util import limits
from ollaya.util.errors import RemoteError, RemoteTimeout

# A machine that is switched off refuses nothing, and must not cost the whole deadline.
_CONNECT_SECONDS = 3.0


class Response(NamedTuple):
    """A whole reply."""

    status: int
    headers: Message
    body: bytes


def post(
    address: Address, path: str, body: bytes, headers: Mapping[str, str], seconds: float
) -> Response:
    """Return the reply. Raise `RemoteError` if there is no whole one within the time."""
    kind = http.client.HTTPSConnection if address.scheme == "https" else http.client.HTTPConnection
    connection = kind(address.host, address.port, timeout=min(seconds, _CONNECT_SECONDS))
    with closing(connection):
        try:
            connection.connect()
        except (OSError, UnicodeError) as error:
            raise RemoteError(f"cannot connect: {error}") from None
        connection.sock.settimeout(None)
        # A socket's own timeout starts again with each byte, so a trickle would never meet it.
        is_late = threading.Event()
        watch = threading.Timer(
            min(seconds, threading.TIMEOUT_MAX), _cut, (connection.sock, is_late)
        )
        watch.daemon = True
        watch.start()
        response = None
        with suppress(OSError, http.client.HTTPException):
            response = _exchange(connection, address.path + path, body, headers)
        watch.cancel()
    if is_late.is_set():
        raise RemoteTimeout("it did not answer within OLLAYA_REMOTE_TIMEOUT")
    if not response:
        raise RemoteError("the connection ended before a whole reply")
    return response


def _exchange(
    connection: http.client.HTTPConnection, path: str, body: bytes, headers: Mapping[str, str]
) -> Response:
    connection.request("POST", path, body, headers)
    with connection.getresponse() as response:
        data = response.read(limits.BODY_BYTES + 1)
        if response.length and len(data) <= limits.BODY_BYTES:
            raise http.client.IncompleteRead(data)
        return Response(response.status, response.headers, data)


def _cut(connection: socket.socket, is_late: threading.Event) -> None:
    is_late.set()
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
