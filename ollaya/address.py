"""`OLLAYA_HOST`: where the server listens and where the CLI finds it."""

import ipaddress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ollaya.util.textfiles import user_path

DEFAULT_PORT = 11435


def home_folder() -> Path:
    """Where the default store, the background server's log and its process id live."""
    return user_path("~/.ollaya")


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    scheme: str = "http"
    path: str = ""

    @classmethod
    def parse(cls, text: str) -> "Address":
        text = text.strip()
        if text.count(":") > 1 and "[" not in text and "/" not in text:
            text = f"[{text}]"
        url = urlsplit(text if "://" in text else f"http://{text}")
        if url.scheme not in ("http", "https") or " " in text or not text.isascii():
            raise ValueError("expected [http://]host[:port]")
        default_port = 443 if url.scheme == "https" else DEFAULT_PORT
        port = default_port if url.port is None else url.port
        return cls(url.hostname or "127.0.0.1", port, url.scheme, url.path.rstrip("/"))

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def reachable(self) -> "Address":
        """The address that a client on this machine connects to."""
        return self._replace(host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host))

    @property
    def pid_file(self) -> Path:
        return home_folder() / f"server-{self.port}.pid"
