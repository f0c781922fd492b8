"""HTTP requests to registries and the hub. URLs come from manifests, so they are untrusted."""

import http.client
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from attrs import frozen

from ollaya import __version__
from ollaya.address import Address
from ollaya.settings import HUB_URL, Settings

_CERTIFICATES_REMEDY = (
    "; install the system's CA certificates (with python.org's macOS build, run its "
    "'Install Certificates.command') or set SSL_CERT_FILE"
)


@frozen
class Patience:
    silence_seconds: float = 30.0
    retry_waits: tuple[float, ...] = (1, 2, 4, 8, 16, 32)
    # Before the first line of a pull, a client is still waiting for the status.
    document_retry_waits: tuple[float, ...] = (0.2, 0.5, 1)


class FetchFailed(Exception):
    def __init__(self, message: str, *, may_pass: bool, status: int | None = None) -> None:
        super().__init__(message)
        self.may_pass, self.status = may_pass, status


class _Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(
        self, req: urllib.request.Request, *args: Any
    ) -> urllib.request.Request | None:
        following = super().redirect_request(req, *args)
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
    def __init__(self, settings: Settings, patience: Patience | None = None) -> None:
        self._settings = settings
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
        """Raises `FetchFailed`. Read the body with `read_some`, which does too."""
        on_hub = url.startswith(f"{HUB_URL}/")
        if on_hub:
            url = self._settings.hub_url + url.removeprefix(HUB_URL)
        if not url.startswith(("https://", "http://")):
            raise FetchFailed(
                "the manifest has a URL that is neither https nor http", may_pass=False
            )
        with _network_faults(url, on_hub):
            request = urllib.request.Request(url, headers={"User-Agent": f"ollaya/{__version__}"})
            if byte_range:
                request.add_header("Range", f"bytes={byte_range.start}-{byte_range.stop - 1}")
            if on_hub and self._settings.hub_token:
                request.add_unredirected_header(
                    "Authorization", f"Bearer {self._settings.hub_token}"
                )
            response = self._opener.open(request, timeout=self.patience.silence_seconds)
        with response:
            yield response

    def read(self, url: str, most: int, pause: Callable[[float], None]) -> bytes:
        """A small body, cut one byte past `most` so that the caller can tell."""
        for wait in self.patience.document_retry_waits:
            try:
                return self._read(url, most)
            except FetchFailed as error:
                if not error.may_pass or isinstance(error.__cause__, TimeoutError):
                    raise
            pause(wait)
        return self._read(url, most)

    def _read(self, url: str, most: int) -> bytes:
        body = bytearray()
        with self.open(url) as response:
            while len(body) <= most and (chunk := read_some(response, most + 1 - len(body))):
                body += chunk
            if len(body) <= most and response.length:
                raise ended_early(response)
        return bytes(body)


def read_some(response: http.client.HTTPResponse, most: int) -> bytes:
    with _network_faults(response.url):
        return response.read1(most)


def ended_early(response: http.client.HTTPResponse) -> FetchFailed:
    return FetchFailed(f"{_host(response.url)} closed the connection early", may_pass=True)


def _host(url: str) -> str:
    """All of a URL that goes into a message: the rest may hold a password or a signature."""
    return url.partition("//")[2].partition("/")[0].rpartition("@")[2]


@contextmanager
def _network_faults(url: str, on_hub: bool = False) -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        error.close()
        message = f"{_host(url)} answered {error.code}"
        if on_hub and error.code in (401, 403):
            message += "; if the repository is private or gated, set HF_TOKEN or OLLAYA_HF_TOKEN"
        may_pass = error.code >= 500 or error.code in (408, 429)
        raise FetchFailed(message, may_pass=may_pass, status=error.code) from error
    except (OSError, http.client.HTTPException, ValueError) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        message = f"cannot reach {_host(url)}: {cause}"
        if isinstance(cause, ssl.SSLCertVerificationError):
            message += _CERTIFICATES_REMEDY
        elif isinstance(cause, ssl.SSLError):
            message += "; a registry without TLS needs http:// in front of the name"
        hopeless = isinstance(cause, str | ValueError | http.client.InvalidURL)
        raise FetchFailed(message, may_pass=not hopeless) from (
            cause if isinstance(cause, OSError) else error
        )
