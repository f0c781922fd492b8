"""Settings, read from the environment once."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from attrs import Factory, evolve, field, frozen

from ollaya import hubtokens
from ollaya.address import Address, home_folder
from ollaya.core.hardware import AUTO, Device
from ollaya.core.names import DEFAULT_REGISTRY, ModelName, Registry
from ollaya.util import machine
from ollaya.util.durations import FOREVER, parse_duration
from ollaya.util.errors import InvalidInput
from ollaya.util.textfiles import user_path

HUB_URL = "https://huggingface.co"


@frozen(kw_only=True)
class Settings:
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
        return cls(**values).with_tokens(hubtokens.as_headers(environment))

    def with_tokens(self, headers: Mapping[str, str]) -> Self:
        token = hubtokens.chosen(headers, is_mirror=self.hub_url != HUB_URL)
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
    "OLLAYA_LOG": (
        "log_level",
        _one_of("debug|info|warn|warning|error", "debug, info, warning or error"),
    ),
    "OLLAYA_LOG_DIR": ("log_dir", _path),
}
