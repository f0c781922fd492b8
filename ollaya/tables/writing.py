"""An output file that can be cut off at any byte and then continued."""

import csv
import fcntl
import hashlib
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ollaya import jsontext
from ollaya.errors import InvalidInput
from ollaya.tables.reading import is_json_lines

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")


def cell_text(value: object) -> str:
    """A spreadsheet runs what starts like a formula, so such text gets an apostrophe in front."""
    text = (
        value
        if isinstance(value, str)
        else ""
        if value is None
        else jsontext.compact(value).decode()
    )
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class Output:
    """Continues an earlier run whose `fingerprint` was the same, and overwrites no other file.

    The output itself shows how far that run got, so there is no second count to fall out of step.
    A marker beside it holds the fingerprint, and the hash of the first row, which shows that the
    file is still that run's.
    """

    def __init__(
        self, file: BinaryIO, path: Path, columns: Sequence[str], fingerprint: dict[str, str]
    ) -> None:
        self._file, self._path, self._fingerprint = file, path, fingerprint
        self._marker = path.with_name(f".{path.name}.ollaya")
        self.is_json = is_json_lines(path)
        self._header = b"" if self.is_json else self._line(columns)
        self._is_empty = not file.seek(0, io.SEEK_END)
        self.rows_done = 0 if self._is_empty else self._resume()

    def write_cells(self, cells: Iterable[object]) -> None:
        self._write(self._line(cells))

    def write_object(self, value: object) -> None:
        self._write(jsontext.compact(value) + b"\n")

    def _line(self, cells: Iterable[object]) -> bytes:
        text, delimiter = io.StringIO(), "\t" if self._path.suffix.lower() == ".tsv" else ","
        csv.writer(text, delimiter=delimiter).writerow(map(cell_text, cells))
        return text.getvalue().encode()

    def _write(self, data: bytes) -> None:
        if self._is_empty:
            data, self._is_empty = self._header + data, False
            self._marker.write_text(
                " ".join([hashlib.sha256(data).hexdigest(), *self._fingerprint.values()])
            )
        self._file.write(data)
        self._file.flush()

    def _resume(self) -> int:
        earlier = self._marker.read_text(errors="replace").split() if self._marker.exists() else []
        rows, quotes, start = -(not self.is_json), 0, hashlib.sha256()
        end = self._file.seek(0)
        while line := self._file.readline():
            if rows < 1:
                start.update(line)
            quotes += 0 if self.is_json else line.count(b'"')
            if line.endswith(b"\n") and quotes % 2 == 0:
                rows, end = rows + 1, self._file.tell()
        remedy = "remove it or choose another --output"
        if start.hexdigest() not in earlier:
            raise InvalidInput(f"{self._path} exists and is not from an earlier run; {remedy}")
        if changed := [part for part, digest in self._fingerprint.items() if digest not in earlier]:
            raise InvalidInput(
                f"cannot resume {self._path}: the {' and the '.join(changed)} changed; {remedy}"
            )
        self._file.truncate(end)
        return rows


@contextmanager
def open_output(
    path: Path, columns: Sequence[str], fingerprint: dict[str, str]
) -> Iterator[Output]:
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(f"another run is writing {path}") from None
        yield Output(file, path, columns, fingerprint)
