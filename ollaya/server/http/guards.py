"""Who may talk to the server: the `Host` and `Origin` checks, CORS and the API key."""

import hmac
import ipaddress
import re
import socket
from collections.abc import Iterable
from functools import lru_cache

from ollaya.server.http.call import HttpCall
from ollaya.settings import Settings
from ollaya.util.errors import Forbidden, Unauthorized

_LOCAL_ORIGIN = re.compile(
    r"https?://(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:[0-9]{1,5})?"
    r"|(app|file|tauri|vscode-webview|vscode-file)://.*"
)
_HOST_AND_PORT = re.compile(r"(?:\[([^\]]*)\]|([^:]*))(?::[0-9]*)?")
_PREFLIGHT_HEADERS = {
    "access-control-allow-methods": "GET, HEAD, POST, DELETE, OPTIONS",
    "access-control-allow-headers": (
        "Authorization, Content-Type, Content-Encoding, Accept, User-Agent, X-Requested-With, "
        "X-Request-Id, X-TypeSafe-SDK, X-TypeSafe-Runtime, X-TypeSafe-Retry-Count"
    ),
    "access-control-max-age": "600",
}


def matches(pattern: str, text: str) -> bool:
    """Whether the text fits the pattern, in which `*` stands for anything."""
    first, *rest = pattern.split("*")
    if not rest:
        return text == pattern
    *middle, last = rest
    position = len(first)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)


def origin_is_allowed(origin: str, patterns: Iterable[str]) -> bool:
    origin = origin.lower()
    return bool(_LOCAL_ORIGIN.fullmatch(origin)) or any(
        matches(p.lower().rstrip("/"), origin) for p in patterns
    )


@lru_cache(maxsize=64)
def host_is_local(header: str) -> bool:
    """Whether a `Host` header names this machine or a private network.

    A page that points its own domain at 127.0.0.1 still sends that domain as the host.
    """
    parts = _HOST_AND_PORT.fullmatch(header.lower())
    if not parts:
        return False
    host = (parts[1] or parts[2] or "").removesuffix(".")
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        own_names = "", "localhost", socket.gethostname().lower()
        return host in own_names or host.endswith((".localhost", ".local", ".internal"))
    return address.is_loopback or address.is_private or address.is_unspecified


class Guards:
    """The checks that every request passes before its route."""

    def __init__(self, settings: Settings) -> None:
        self._origins, self._key = settings.origins, settings.api_key
        self._checks_host = settings.address.is_loopback

    def admit(self, call: HttpCall) -> bool:
        """Raise if the request is refused. Return False for a preflight, which needs no route."""
        origin = call.headers.get("origin")
        if self._checks_host and not host_is_local(call.headers.get("host", "")):
            raise Forbidden(
                "this Host is not allowed on a loopback server; a proxy should send Host: localhost"
            )
        if origin is not None:
            if not origin_is_allowed(origin, self._origins):
                raise Forbidden("this Origin is not allowed; add it to OLLAYA_ORIGINS")
            call.reply_headers |= {
                "access-control-allow-origin": origin,
                "access-control-expose-headers": "X-Request-Id, x-typesafe-request-id, Retry-After",
                "vary": "Origin",
            }
            if call.method == "OPTIONS":
                call.reply_headers |= _PREFLIGHT_HEADERS
                return False
        if self._key and not (call.path == "/" and call.method in ("GET", "HEAD")):
            scheme, _, key = call.headers.get("authorization", "").partition(" ")
            if (
                not hmac.compare_digest(key.strip().encode(), self._key.encode())
                or scheme.lower() != "bearer"
            ):
                raise Unauthorized(
                    "the API key is missing or wrong; send Authorization: Bearer <OLLAYA_API_KEY>"
                )
        return True
