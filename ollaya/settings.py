"""Settings, read from the environment once."""

import ipaddress
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

from attrs import Factory, evolve, field, frozen

from ollaya.core.hardware import AUTO, Device
from ollaya.core.names import DEFAULT_REGISTRY, ModelName, Registry
from ollaya.util import machine
from ollaya.util.durations import FOREVER, parse_duration
from ollaya.util.errors import InvalidInput
from ollaya.util.textfiles import user_path

HUB_URL = "https://huggingface.co"
DEFAULT_PORT = 11435
# One was issued for the hub itself, so a mirror does not get it. The other is for either.
_FOR_THE_HUB = "x-hf-token"
_FOR_ANY = "x-ollaya-hf-token"


def home_folder() -> Path:
    """Return where the default store, the background server's log and its process id live."""
    return user_path("~/.ollaya")


class Address(NamedTuple):
    """A host and port, with the scheme and any path before the routes."""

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


def hub_token_headers(environment: Mapping[str, str]) -> dict[str, str]:
    implicit = environment.get("HF_TOKEN", "").strip() or _logged_in(environment)
    if environment.get("HF_HUB_DISABLE_IMPLICIT_TOKEN", "").upper() in ("1", "ON", "YES", "TRUE"):
        implicit = ""
    tokens = {
        _FOR_THE_HUB: implicit,
        _FOR_ANY: environment.get("OLLAYA_HF_TOKEN", "").strip(),
    }
    return {name: t for name, t in tokens.items() if t and t.isascii() and t.isprintable()}


def _chosen_token(headers: Mapping[str, str], *, is_mirror: bool) -> str | None:
    return headers.get(_FOR_ANY) or (None if is_mirror else headers.get(_FOR_THE_HUB))


def _logged_in(environment: Mapping[str, str]) -> str:
    """Return what `hf auth login` saved."""
    cache = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME', '~')}/.cache"
    home = environment.get("HF_HOME") or f"{cache}/huggingface"
    with suppress(OSError, ValueError):
        path = os.path.expanduser(environment.get("HF_TOKEN_PATH") or f"{home}/token")  # noqa: PTH111
        return Path(path).read_text().strip()
    return ""


@frozen(kw_only=True)
class Settings:
    """What the environment's variables say."""

    address: Address = Factory(Address)
    models: Path = Factory(lambda: home_folder() / "models")
    cache: Path | None = None
    # None means the built-in library first, then the default registry.
    registry: Registry | None = None
    keep_alive: float = 300.0
    load_timeout: float = 300.0
    decide_timeout: float = FOREVER
    max_loaded_models: int = 3
    max_queue: int = 512
    device: Device = AUTO
    threads: int = Factory(machine.usable_cpus)
    api_key: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    default_model: str | None = None
    preload: tuple[str, ...] = ()
    read_only: bool = False
    script: Path | None = None
    hub_url: str = HUB_URL
    hub_token: str | None = field(default=None, repr=False)
    remote_address: Address | None = None
    remote_key: str | None = field(default=None, repr=False)
    remote_timeout: float = 30.0
    log_level: str = "info"
    log_dir: Path | None = None

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        values: dict[str, Any] = {}
        for variable, (name, parse) in VARIABLES.items():
            if text := environment.get(variable, "").strip():
                try:
                    values[name] = parse(text)
                except ValueError as error:
                    raise InvalidInput(f"{variable} is not valid: {error}") from None
        return cls(**values).with_tokens(hub_token_headers(environment))

    def with_tokens(self, headers: Mapping[str, str]) -> Self:
        token = _chosen_token(headers, is_mirror=self.hub_url != HUB_URL)
        return evolve(self, hub_token=token) if token else self

    def name(self, text: str) -> ModelName:
        return ModelName.parse(text, self.registry or DEFAULT_REGISTRY)


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII):
            raise ValueError(f"expected {expected}")
        return text

    return parse


def _one_of(pattern: str, expected: str) -> Callable[[str], str]:
    return lambda text: _matching(pattern, expected)(text).lower()


def _count(text: str) -> int:
    return int(_matching(r"0*[1-9][0-9]{0,8}", "a whole number from 1")(text))


def _time_limit(text: str) -> float:
    return parse_duration(text) or FOREVER


def _flag(text: str) -> bool:
    return _one_of("1|true|yes|on|0|false|no|off", "1 or 0")(text) in ("1", "true", "yes", "on")


def _path(text: str) -> Path:
    return user_path(text).absolute()


def _list(text: str) -> tuple[str, ...]:
    return tuple(item.strip() for item in text.split(",") if item.strip())


def _model(text: str) -> str:
    ModelName.parse(text)
    return text


def _base_url(text: str) -> str:
    return _matching(r"https?://[!-~]+", "a URL that starts with https:// or http://")(text).rstrip(
        "/"
    )


def _remote_address(text: str) -> Address:
    if "@" in text or "?" in text:
        raise ValueError("expected [http://]host[:port]; a key goes into OLLAYA_REMOTE_KEY")
    address = Address.parse(text)
    return address._replace(path=re.sub(r"/v1(/systemone)?$", "", address.path))


_token = _matching(r"[ -~]+", "printable ASCII")

# A later variable overrides an earlier one for the same setting.
VARIABLES: dict[str, tuple[str, Callable[[str], object]]] = {
    "OLLAYA_HOST": ("address", Address.parse),
    "OLLAYA_MODELS": ("models", _path),
    "OLLAYA_CACHE": ("cache", _path),
    "OLLAYA_REGISTRY": ("registry", Registry.parse),
    "OLLAYA_KEEP_ALIVE": ("keep_alive", parse_duration),
    "OLLAYA_LOAD_TIMEOUT": ("load_timeout", _time_limit),
    "OLLAYA_DECIDE_TIMEOUT": ("decide_timeout", _time_limit),
    "OLLAYA_MAX_LOADED_MODELS": ("max_loaded_models", _count),
    "OLLAYA_MAX_QUEUE": ("max_queue", _count),
    "OLLAYA_DEVICE": ("device", Device.parse),
    "OLLAYA_THREADS": ("threads", _count),
    "OLLAYA_API_KEY": ("api_key", _token),
    "OLLAYA_ORIGINS": ("origins", _list),
    "OLLAYA_DEFAULT_MODEL": ("default_model", _model),
    "OLLAYA_PRELOAD": ("preload", lambda text: tuple(map(_model, _list(text)))),
    "OLLAYA_READ_ONLY": ("read_only", _flag),
    "OLLAYA_SCRIPT": ("script", _path),
    "HF_ENDPOINT": ("hub_url", _base_url),
    "OLLAYA_HF_ENDPOINT": ("hub_url", _base_url),
    "OLLAYA_HF_TOKEN": ("hub_token", _token),
    "OLLAYA_REMOTE_URL": ("remote_address", _remote_address),
    "OLLAYA_REMOTE_KEY": ("remote_key", _token),
    "OLLAYA_REMOTE_TIMEOUT": ("remote_timeout", _time_limit),
    "OLLAYA_LOG": (
        "log_level",
        _one_of("debug|info|warn|warning|error", "debug, info, warning or error"),
    ),
    "OLLAYA_LOG_DIR": ("log_dir", _path),
}
