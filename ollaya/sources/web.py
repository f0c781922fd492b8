"""HTTP requests to registries and the hub. URLs come from manifests, so they are untrusted."""

import http.client
import re
import ssl
import threading
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

from attrs import frozen

from ollaya import __version__
from ollaya.settings import HUB_URL, Address, Settings
from ollaya.util.retry_after import asked_wait

T = TypeVar("T")

_CERTIFICATES_REMEDY = (
    "; install the system's CA certificates (with python.org's macOS build, run its "
    "'Install Certificates.command') or set SSL_CERT_FILE"
)
_GATED = "; if the repository is private or gated, accept its terms and "
_TOKEN_REMEDY = f"{_GATED}run `hf auth login` or set HF_TOKEN"
_MIRROR_TOKEN_REMEDY = f"{_GATED}set OLLAYA_HF_TOKEN, as a mirror is not sent HF_TOKEN"
_NEXT_PAGE = re.compile(r'<([^>]*)>[^,]*\brel="?next\b')
# The hub's limits start afresh every five minutes.
_LONGEST_WAIT = 310


@frozen
class Patience:
    """How long to wait for a server, and between tries."""

    silence_seconds: float = 30.0
    retry_waits: tuple[float, ...] = (1, 2, 4, 8, 16, 32)
    # Before the first line of a pull, a client is still waiting for the status.
    document_retry_waits: tuple[float, ...] = (0.2, 0.5, 1)


class FetchFailed(Exception):
    """A download failed. `may_pass` says whether another try could succeed."""

    def __init__(
        self, message: str, *, may_pass: bool, status: int | None = None, wait: float = 0.0
    ) -> None:
        """Keep the cause. `wait` is how long the server asked to be left alone."""
        super().__init__(message)
        self.may_pass = may_pass
        self.status = status
        self.wait = wait


class _Trail(threading.local):
    """The requests that this thread's latest URL led to. A fault is about the last."""

    requests: list[urllib.request.Request]


_trail = _Trail()


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(
        self, req: urllib.request.Request, *args: Any
    ) -> urllib.request.Request | None:
        following = super().redirect_request(req, *args)
        if following:
            _trail.requests.append(following)
        token = req.unredirected_hdrs.get("Authorization")
        # The hub redirects within itself too, and a private repository needs the token there.
        if following and token and urlsplit(following.full_url)[:2] == urlsplit(req.full_url)[:2]:
            following.add_unredirected_header("Authorization", token)
        return following


class _Proxies(urllib.request.ProxyHandler):
    def proxy_open(self, req: urllib.request.Request, proxy: str, type: str) -> Any:
        if Address(urlsplit(req.full_url).hostname or "").is_loopback:
            return None
        return super().proxy_open(req, proxy, type)


class Web:
    """Fetches URLs, with the hub's mirror and token applied."""

    def __init__(self, settings: Settings, patience: Patience | None = None) -> None:
        self._settings = settings
        self._token = settings.hub_token
        self.patience = patience or Patience()
        # Built by hand, because the default opener also follows file: and ftp: URLs.
        self._opener = urllib.request.OpenerDirector()
        for handler in (
            _Proxies(),
            urllib.request.UnknownHandler(),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(),
            urllib.request.HTTPDefaultErrorHandler(),
            _Redirects(),
            urllib.request.HTTPErrorProcessor(),
        ):
            self._opener.add_handler(handler)

    @contextmanager
    def open(self, url: str, byte_range: range | None = None) -> Iterator[http.client.HTTPResponse]:
        """Yield the response, to be read with `read_some`. Both raise `FetchFailed`."""
        on_hub = url.startswith(f"{HUB_URL}/")
        if on_hub:
            url = self._settings.hub_url + url.removeprefix(HUB_URL)
        if not url.startswith(("https://", "http://")):
            raise FetchFailed(
                "the manifest has a URL that is neither https nor http", may_pass=False
            )
        token = self._token if on_hub else None
        try:
            response = self._send(url, byte_range, token, on_hub)
        except FetchFailed as error:
            if not (token and error.status == 401):
                raise
            # The hub refuses an expired token even for a public file.
            try:
                response = self._send(url, byte_range, None, on_hub)
            except FetchFailed as again:
                if again.status in (401, 403):
                    again.args = (f"{again}; it refused the token, which may have expired",)
                raise
            self._token = None
        with response:
            yield response

    def _send(
        self, url: str, byte_range: range | None, token: str | None, on_hub: bool
    ) -> http.client.HTTPResponse:
        with _network_faults(url, self.token_remedy if on_hub else ""):
            request = urllib.request.Request(url, headers={"User-Agent": f"ollaya/{__version__}"})
            _trail.requests.append(request)
            if byte_range:
                request.add_header("Range", f"bytes={byte_range.start}-{byte_range.stop - 1}")
            if token:
                request.add_unredirected_header("Authorization", f"Bearer {token}")
            response: http.client.HTTPResponse = self._opener.open(
                request, timeout=self.patience.silence_seconds
            )
            return response

    @property
    def token_remedy(self) -> str:
        return _TOKEN_REMEDY if self._settings.hub_url == HUB_URL else _MIRROR_TOKEN_REMEDY

    def read(self, url: str, most: int, pause: Callable[[float], None]) -> bytes:
        """Return a small body, cut one byte past `most` so that the caller can tell."""
        return self.read_page(url, most, pause)[0]

    def read_page(self, url: str, most: int, pause: Callable[[float], None]) -> tuple[bytes, str]:
        """Return the body as `read` does, and the query of any next page in `Link`."""
        return self.with_retries(lambda: self._read(url, most), pause)

    def with_retries(self, fetch: Callable[[], T], pause: Callable[[float], None]) -> T:
        for wait in self.patience.document_retry_waits:
            try:
                return fetch()
            except FetchFailed as error:
                if not error.may_pass or isinstance(error.__cause__, TimeoutError):
                    raise
                pause(max(wait, error.wait))
        return fetch()

    def _read(self, url: str, most: int) -> tuple[bytes, str]:
        body = bytearray()
        with self.open(url) as response:
            while len(body) <= most and (chunk := read_some(response, most + 1 - len(body))):
                body += chunk
            if len(body) <= most and response.length:
                raise ended_early(response)
        following = _NEXT_PAGE.search(response.headers.get("Link", ""))
        return bytes(body), following[1].partition("?")[2] if following else ""


def read_some(response: http.client.HTTPResponse, most: int) -> bytes:
    with _network_faults(response.url):
        return response.read1(most)


def ended_early(response: http.client.HTTPResponse) -> FetchFailed:
    return FetchFailed(f"{_host(response.url)} closed the connection early", may_pass=True)


def _host(url: str) -> str:
    """Return all of a URL that goes into a message: the rest may hold a password or a signature."""
    return url.partition("//")[2].partition("/")[0].rpartition("@")[2]


def _whom(url: str) -> str:
    """Return the host that failed, which after a redirect or a proxy is not that of `url`."""
    if not _trail.requests:
        return _host(url)
    last = _trail.requests[-1]
    host = _host(last.full_url)
    who = host
    if host != _host(url):
        who += f" (to which {_host(url)} sends its downloads)"
    if last.host.rpartition("@")[2] != host:
        who += f" through the proxy {last.host}"
    return who


@contextmanager
def _network_faults(url: str, token_remedy: str = "") -> Iterator[None]:
    _trail.requests = []
    try:
        yield
    except urllib.error.HTTPError as error:
        error.close()
        who = _whom(url)
        wait = asked_wait(error.code, error.headers) if error.code in (429, 503) else 0
        message = f"{who} answered {error.code}"
        if error.code in (401, 403) and _host(error.url) == _host(url):
            message += token_remedy
        if wait > _LONGEST_WAIT:
            message += f", and asks for a wait of {wait:,.0f} s; pull again then"
        may_pass = (error.code >= 500 or error.code in (408, 429)) and wait <= _LONGEST_WAIT
        raise FetchFailed(message, may_pass=may_pass, status=error.code, wait=wait) from error
    except (OSError, http.client.HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        message = f"cannot reach {_whom(url)}: {cause}"
        if isinstance(cause, ssl.SSLCertVerificationError):
            message += _CERTIFICATES_REMEDY
        elif isinstance(cause, ssl.SSLError):
            message += "; a registry without TLS needs http:// in front of the name"
        hopeless = isinstance(cause, str | ValueError | http.client.InvalidURL)
        raise FetchFailed(message, may_pass=not hopeless) from (
            cause if isinstance(cause, OSError) else error
        )
