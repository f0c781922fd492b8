"""The user's tokens for the hub, and how the CLI hands them to a server on the same machine."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

# One was issued for the hub itself, so a mirror does not get it. The other is for either.
FOR_THE_HUB, FOR_ANY = "x-hf-token", "x-ollaya-hf-token"


def as_headers(environment: Mapping[str, str]) -> dict[str, str]:
    tokens = {
        FOR_THE_HUB: environment.get("HF_TOKEN", "").strip() or _logged_in(environment),
        FOR_ANY: environment.get("OLLAYA_HF_TOKEN", "").strip(),
    }
    return {name: t for name, t in tokens.items() if t and t.isascii() and t.isprintable()}


def chosen(headers: Mapping[str, str], *, is_mirror: bool) -> str | None:
    return headers.get(FOR_ANY) or (None if is_mirror else headers.get(FOR_THE_HUB))


def _logged_in(environment: Mapping[str, str]) -> str:
    """What `hf auth login` saved."""
    cache = environment.get("XDG_CACHE_HOME") or f"{environment.get('HOME', '~')}/.cache"
    home = environment.get("HF_HOME") or f"{cache}/huggingface"
    with suppress(OSError, ValueError):
        path = os.path.expanduser(environment.get("HF_TOKEN_PATH") or f"{home}/token")  # noqa: PTH111
        return Path(path).read_text().strip()
    return ""
