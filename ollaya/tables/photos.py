"""Photos in rows, where a cell has a photo's path."""

import base64
from pathlib import Path
from typing import Any

from ollaya.util.errors import InvalidInput
from ollaya.util.imagefiles import SUFFIXES

# The column that holds a photo's path, in the rows that are made from a folder.
COLUMN = "image"


def names_a_photo(value: Any) -> bool:
    return isinstance(value, str) and value.lower().endswith(SUFFIXES) and "\n" not in value


def take_photo(state: Any, folder: Path) -> tuple[Any, Path | None]:
    """Return the state without its first photo's path, and that path from `folder`."""
    fields = state if isinstance(state, dict) else {COLUMN: state}
    key = next((key for key, value in fields.items() if names_a_photo(value)), None)
    if key is None:
        return state, None
    rest = {name: value for name, value in fields.items() if name != key}
    left = next(iter(rest.values())) if len(rest) == 1 else rest
    return left if isinstance(left, str) else rest or "", folder / fields[key].replace("\\", "/")


def encoded(path: Path) -> str:
    try:
        return base64.b64encode(path.read_bytes()).decode()
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
