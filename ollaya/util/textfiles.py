"""Text that users save or pipe in. It is UTF-8, with or without a byte order mark."""

import codecs
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ollaya.util.advice import Advice, Remedy
from ollaya.util.errors import InvalidInput

_START_CHARACTERS = 8


def user_path(text: str) -> Path:
    """Return the path with `~` expanded. `Path.expanduser` would raise for `~draft.json`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def is_utf8(encoding: str | None) -> bool:
    return not encoding or codecs.lookup(encoding).name == "utf-8"


@contextmanager
def open_text(
    path: Path | None, encoding: str | None = None, label: str | None = None
) -> Iterator[TextIO]:
    """Open a file, or standard input for None. Any line ending reads as a line feed."""
    name = label or path or "standard input"
    encoding = None if is_utf8(encoding) else encoding
    try:
        source = path or sys.stdin.fileno()
        file = open(source, encoding=encoding or "utf-8-sig", closefd=bool(path))  # noqa: SIM115
    except OSError as error:
        raise InvalidInput(f"cannot read {name}: {error.strerror}") from None
    with file:
        try:
            yield file
        except UnicodeError:
            raise _not_text(name, encoding) from None


def piped_text(data: bytes) -> str:
    """Return the bytes of standard input as `read_text` would."""
    try:
        return _without_nul(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
    except UnicodeError:
        raise _not_text("standard input", None) from None


def _not_text(name: object, encoding: str | None) -> InvalidInput:
    return InvalidInput(Advice(f"{name} is not {encoding or 'UTF-8'} text", Remedy.GIVE_ENCODING))


def read_text(path: Path | None) -> str:
    with open_text(path) as file:
        return _without_nul(file.read())


def require_text(path: Path, encoding: str | None, label: str) -> None:
    with open_text(path, encoding, label) as file:
        _without_nul(file.read(_START_CHARACTERS))


def _without_nul(text: str) -> str:
    """Return the text. UTF-16 without a mark would pass for UTF-8 that is half NULs."""
    start = text[:_START_CHARACTERS]
    if start.count("\0") > len(start) / 4:
        raise UnicodeError
    return text
