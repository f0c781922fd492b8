"""Finds the fields that a question names, such as `ticket.messages[0].text`."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from ollaya.core.questions import Content

# Questions are searched only this far, which bounds the time that the patterns take.
SEARCHED_CHARACTERS = 2000

_KEY = r"[^\W\d][\w-]*+"
_INDEX = r"""\[(?:-?\d{1,9}|"[^"\]]*+"|'[^'\]]*+')\]"""
_PATH = re.compile(rf"(?:\$|{_KEY}|{_INDEX})(?:\.[\w-]++|{_INDEX})*+")
_STEP = re.compile(r"""\[["'](?P<quoted>[^\]]*)["']\]|(?P<plain>[\w$-]+)""")
_MENTION = re.compile(rf"`(?P<quoted>[^`\n]++)`|(?<![\w./@-]){_KEY}(?:\.{_KEY}|{_INDEX})*+")
_NUMBER = re.compile(r"-?\d{1,9}")
# What clients call the state itself.
_ROOTS = ("state", "$")


class Missing(Enum):
    """The value of a path that leads nowhere."""

    MISSING = auto()


class Reference(NamedTuple):
    """A place in a question that names a field."""

    start: int
    stop: int
    path: str
    value: Any
    # Whether the value is in the instructions' own data, and not in the state.
    is_data: bool
    # False for a bare key, which may be just a word.
    is_explicit: bool

    @property
    def is_missing(self) -> bool:
        return self.value is Missing.MISSING

    @property
    def key(self) -> str:
        """The path's last key that is not an index."""
        keys = [step for step in steps_of(self.path) or [self.path] if not _NUMBER.fullmatch(step)]
        return keys[-1] if keys else "item"


def steps_of(path: str) -> list[str]:
    """Return a path's keys and indexes, or none if it does not have the form of a path."""
    if not _PATH.fullmatch(path):
        return []
    return [step["plain"] or step["quoted"] for step in _STEP.finditer(path)]


def resolve(path: str, root: Any) -> Any:
    """Return the value at the path, or `Missing.MISSING`. A key that has the dots itself wins."""
    if isinstance(root, dict) and path in root:
        return root[path]
    if not (steps := steps_of(path)):
        return Missing.MISSING
    if steps[0] in _ROOTS and _child(root, steps[0]) is Missing.MISSING:
        del steps[0]
    for step in steps:
        root = _child(root, step)
    return root


def references(text: str, state: Content, data: dict[str, Any]) -> list[Reference]:
    """Return the fields that the text names, in order. The data is searched before the state."""
    found = []
    for mention in _MENTION.finditer(text, 0, SEARCHED_CHARACTERS):
        path = mention["quoted"] or mention[0]
        steps = steps_of(path)
        is_data = path in data or bool(steps and steps[0] in data)
        root = data if is_data else state
        # Beside a plain text, backticks hold code.
        if isinstance(root, str):
            continue
        value = resolve(path, root)
        if mention["quoted"]:
            is_reference = bool(steps) or value is not Missing.MISSING
        else:
            is_reference = isinstance(root, dict) and any(key in root for key in (path, *steps[:1]))
        if is_reference:
            is_explicit = bool(mention["quoted"]) or len(steps) > 1
            found.append(Reference(*mention.span(), path, value, is_data, is_explicit))
    return found


def explicit_paths(text: str) -> Iterator[str]:
    """Yield what is a path whatever the state: one in backticks, or one with an index."""
    for mention in _MENTION.finditer(text, 0, SEARCHED_CHARACTERS):
        path = mention["quoted"] or mention[0]
        if steps_of(path) and (mention["quoted"] or "[" in path):
            yield path


def replaced(text: str, found: Sequence[Reference], names: Sequence[str]) -> str:
    """Return the text with a name in place of each of its references."""
    for reference, name in reversed(list(zip(found, names, strict=True))):
        text = text[: reference.start] + name + text[reference.stop :]
    return text


def _child(parent: Any, step: str) -> Any:
    if isinstance(parent, dict):
        return parent.get(step, Missing.MISSING)
    is_index = isinstance(parent, list) and _NUMBER.fullmatch(step)
    if is_index and -len(parent) <= int(step) < len(parent):
        return parent[int(step)]
    return Missing.MISSING
