"""Text that users save or pipe in. It is UTF-8, with or without a byte order mark."""

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from ollaya.util.errors import InvalidInput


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
            raise InvalidInput(
                f"{name} is not {encoding or 'UTF-8'} text; save it as UTF-8 (in a spreadsheet, "
                "CSV UTF-8), or for a table give its --encoding, such as cp1252 or utf-16"
            ) from None


def read_text(path: Path | None) -> str:
    with open_text(path) as file:
        return file.read()
