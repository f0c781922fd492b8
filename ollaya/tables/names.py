"""Columns by name: in any case, and by a dotted path into a row's objects and lists."""

import unicodedata
from collections.abc import Iterator
from typing import Any

Keys = tuple[str | int, ...]


def fold(name: str) -> str:
    """Return what is left of a name when case, outer space and Unicode's spelling are ignored."""
    return unicodedata.normalize("NFC", name.strip().casefold())


def keys_to(value: Any, name: str) -> Keys | None:
    """Return the keys that lead to `name`, or None. A key that has a dot itself wins."""
    for key, rest in _first_steps(value, name):
        if rest is None:
            return (key,)
        if further := keys_to(value[key], rest):
            return key, *further
    return None


def at(value: Any, keys: Keys) -> Any:
    for key in keys:
        value = value[key]
    return value


def without(value: Any, keys: Keys) -> Any:
    """Return a copy that lacks what the keys lead to."""
    copy = value.copy()
    (key, *further) = keys
    if further:
        copy[key] = without(value[key], tuple(further))
    else:
        del copy[key]
    return copy


def _first_steps(value: Any, name: str) -> Iterator[tuple[str | int, str | None]]:
    """Yield each key that the name starts with, the longest first, and the rest of the name."""
    ends = [len(name), *(index for index in reversed(range(len(name))) if name[index] == ".")]
    for end in ends:
        head = name[:end]
        rest = name[end + 1 :] if end < len(name) else None
        if isinstance(value, list) and head in map(str, range(len(value))):
            yield int(head), rest
        elif isinstance(value, dict) and head in value:
            yield head, rest
        elif isinstance(value, dict):
            yield from ((key, rest) for key in value if fold(key) == fold(head))
