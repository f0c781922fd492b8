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

PAGE = "/ui"

_LOCAL_ORIGIN = re.compile(
    r"https?://(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:[0-9]{1,5})?"
    r"|(app|file|tauri|vscode-webview|vscode-file)://.*"
)
# Nobody can register a name under these.
_LOCAL_DOMAINS = (".localhost", ".local", ".internal", ".home.arpa", ".lan", ".home")
# RFC 6598's, which Tailscale gives its machines.
_SHARED_ADDRESSES = ipaddress.ip_network("100.64.0.0/10")
# The page sends this. It is not in the preflight's list, so no other site's page can.
_PAGE_HEADER = "x-ollaya-page"
_HOST_AND_PORT = re.compile(r"(?:\[([^\]]*)\]|([^:]*))(?::[0-9]*)?")
_PREFLIGHT_HEADERS = {
    "access-control-allow-methods": "GET, HEAD, POST, DELETE, OPTIONS",
    "access-control-allow-headers": (
        "Authorization, Content-Type, Content-Encoding, Accept, User-Agent, X-Requested-With, "
        "X-Request-Id, X-TypeSafe-SDK, X-TypeSafe-Runtime, X-TypeSafe-Retry-Count, "
        "X-Ollaya-Timeout-Ms"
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
    return bool(_LOCAL_ORIGIN.fullmatch(origin.lower())) or _is_listed(origin, patterns)


def _is_listed(origin: str, patterns: Iterable[str]) -> bool:
    return any(matches(pattern.lower().rstrip("/"), origin.lower()) for pattern in patterns)


def _names_a_site(pattern: str) -> bool:
    """Whether the pattern says whose pages it allows, unlike `*`, `https://*` or `*.com`."""
    host = re.sub(r":[0-9*]*/?$", "", pattern.rpartition("://")[2])
    named_labels = [label for label in host.split(".") if label.strip("*/")]
    return len(named_labels) >= (2 if "*" in host else 1)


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
        return host in own_names or host.endswith(_LOCAL_DOMAINS)
    is_private = address.is_private or address in _SHARED_ADDRESSES
    return is_private or address.is_loopback or address.is_unspecified


class Guards:
    """The checks that every request passes before its route."""

    def __init__(self, settings: Settings, *, has_page: bool = False) -> None:
        self._has_page = has_page
        self._origins = settings.origins
        self._key = settings.api_key
        # With a key, a page that is let in must still have the key.
        self._private_origins = [each for each in self._origins if self._key or _names_a_site(each)]
        self._checks_host = settings.address.is_loopback

    def admit(self, call: HttpCall) -> bool:
        """Raise if the request is refused. Return False for a preflight, which needs no route."""
        origin = call.headers.get("origin")
        if self._checks_host and not host_is_local(call.headers.get("host", "")):
            raise Forbidden(
                "this Host is not allowed on a loopback server; a proxy should send Host: localhost"
            )
        if origin is not None:
            if not (origin_is_allowed(origin, self._origins) or self._is_from_the_page(call)):
                raise Forbidden("this Origin is not allowed; add it to OLLAYA_ORIGINS")
            call.reply_headers |= {
                "access-control-allow-origin": origin,
                "access-control-expose-headers": "X-Request-Id, x-typesafe-request-id, Retry-After",
                "vary": "Origin",
            }
            if call.method == "OPTIONS":
                call.reply_headers |= _PREFLIGHT_HEADERS
                return False
        if self._key and not self._needs_no_key(call):
            scheme, _, key = call.headers.get("authorization", "").partition(" ")
            if (
                not hmac.compare_digest(key.strip().encode(), self._key.encode())
                or scheme.lower() != "bearer"
            ):
                raise Unauthorized(
                    "the API key is missing or wrong; send Authorization: Bearer <OLLAYA_API_KEY>"
                )
        return True

    def admit_to_private(self, call: HttpCall) -> None:
        """Raise unless the request may see users' rows and states. Other local pages may not."""
        origin = call.headers.get("origin")
        host = call.headers.get("host", "")
        if origin is None:
            is_allowed = self._is_our_name(host) or _is_listed(
                f"http://{host}", self._private_origins
            )
        else:
            is_allowed = self._is_from_the_page(call) or _is_listed(origin, self._private_origins)
        if not is_allowed:
            raise Forbidden(
                "this route is for the server's own page, at a local address or with "
                "OLLAYA_API_KEY; to allow another page, name it in OLLAYA_ORIGINS"
            )
        call.reply_headers["cache-control"] = "no-store"

    def _needs_no_key(self, call: HttpCall) -> bool:
        # The page's files hold nothing of the user's, and it has to load to ask for the key.
        is_page = self._has_page and (call.path == PAGE or call.path.startswith(f"{PAGE}/"))
        return (call.path == "/" or is_page) and call.method in ("GET", "HEAD")

    def _is_our_name(self, host: str) -> bool:
        """Whether a page at that host is ours. A site that points its name here lacks the key."""
        return host_is_local(host) or bool(self._key)

    def _is_from_the_page(self, call: HttpCall) -> bool:
        host = call.headers.get("host", "").lower()
        is_same = call.headers["origin"].lower() in (f"http://{host}", f"https://{host}")
        # A proxy changes the Host, but the browser still says that the origin is its page's own.
        is_same = is_same or call.headers.get("sec-fetch-site") == "same-origin"
        # Over plain HTTP a browser does not, and the page says so itself.
        origins_host = call.headers["origin"].partition("://")[2]
        is_same = is_same or (
            _PAGE_HEADER in call.headers and self._is_our_name(origins_host or "?")
        )
        return self._has_page and is_same and self._is_our_name(host)
