"""An output file that is written as its input was, and can be cut off at any byte and continued."""

import csv
import fcntl
import hashlib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from ollaya.tables import formulas
from ollaya.tables.delimited import DELIMITERS
from ollaya.tables.reading import PhotoTable, Table, is_json_lines
from ollaya.util import jsontext, userfiles
from ollaya.util.errors import InvalidInput

# Standard input or output.
STANDARD = Path("-")
# What a terminal would obey rather than show.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def cell_text(value: object) -> str:
    """Return a value as a cell. Text that a spreadsheet would run gets an apostrophe in front."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else jsontext.compact(value).decode()
    return formulas.guarded(text)


class Dialect(NamedTuple):
    """How an output file is written."""

    is_json: bool = False
    delimiter: str = ","
    # A byte order mark, or a line that names the separator.
    opening: str = ""
    newline: str = "\r\n"
    decimal_mark: str = "."

    @classmethod
    def of(cls, path: Path, source: Table | PhotoTable) -> Self:
        is_unnamed = path == STANDARD or (userfiles.is_stream(path) and not path.suffix)
        if is_json_lines(source.path if is_unnamed else path):
            return cls(is_json=True)
        is_tsv, was_tsv = (each.suffix.lower() == ".tsv" for each in (path, source.path))
        if not (header := source.header):
            return cls(delimiter="\t" if is_tsv else ",")
        delimiter = header.delimiter if header.delimiter in DELIMITERS else ","
        if is_tsv or (was_tsv and not is_unnamed):
            delimiter = "\t" if is_tsv else ","
        saved = header.saved
        opening = f"sep={delimiter}{saved.newline}" if saved.has_hint else ""
        if saved.has_mark:
            # Excel ignores the mark in a file that names its separator.
            opening = "\ufeff"
        is_comma = saved.has_decimal_commas and delimiter != ","
        return cls(False, delimiter, opening, saved.newline, "," if is_comma else ".")

    @property
    def header_lines(self) -> int:
        if self.is_json:
            return 0
        return 2 if self.opening.startswith("sep=") else 1

    def line(self, cells: Iterable[object]) -> bytes:
        marked = (str(c).replace(".", self.decimal_mark) if type(c) is float else c for c in cells)
        # With CRLF as its line ending, the writer quotes a cell that holds either character.
        csv.writer(text := io.StringIO(), delimiter=self.delimiter).writerow(map(cell_text, marked))
        return (text.getvalue()[:-2] + self.newline).encode(errors="replace")

    def header(self, titles: Sequence[str]) -> bytes:
        return b"" if self.is_json else self.opening.encode() + self.line(titles)


class Output:
    """Writes rows, with the header before the first."""

    def __init__(self, file: BinaryIO, dialect: Dialect, titles: Sequence[str]) -> None:
        self._file = file
        self._dialect = dialect
        self._is_terminal = file.isatty()
        self._unwritten_header: bytes | None = dialect.header(titles)
        self.rows_done = 0

    def write_cells(self, cells: Iterable[object]) -> None:
        self._write(self._dialect.line(cells))

    def write_object(self, value: object) -> None:
        self._write(jsontext.compact(value) + b"\n")

    def _write(self, data: bytes) -> None:
        if self._unwritten_header is not None:
            data = self._unwritten_header + data
            self._unwritten_header = None
            self._begin(data)
        if self._is_terminal:
            data = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", data.decode()).encode()
        self._file.write(data)
        self._file.flush()

    def _begin(self, first_row: bytes) -> None:
        """Prepare the file, just before its first bytes are written."""


class _Resumable(Output):
    """Continues an earlier run whose `fingerprint` was the same, and overwrites no other file.

    The output itself shows how far that run got, so there is no second count to fall out of step.
    A marker beside it holds the fingerprint, and the hash of the first row, which shows that the
    file is still that run's.
    """

    def __init__(
        self,
        file: BinaryIO,
        path: Path,
        dialect: Dialect,
        titles: Sequence[str],
        fingerprint: dict[str, str],
    ) -> None:
        super().__init__(file, dialect, titles)
        self._path = path
        self._fingerprint = fingerprint
        self._marker = path.with_name(f".{path.name}.ollaya")
        if file.seek(0, io.SEEK_END):
            self._resume(titles)

    def _begin(self, first_row: bytes) -> None:
        # A file that was cut inside its first row is ours if that row starts with what is there.
        self._file.seek(0)
        if not first_row.startswith(self._file.read(len(first_row) + 1)):
            raise self._not_our_file()
        self._file.truncate(0)
        digests = [hashlib.sha256(first_row).hexdigest(), *self._fingerprint.values()]
        self._marker.write_text(" ".join(digests))

    def _resume(self, titles: Sequence[str]) -> None:
        earlier = self._marker.read_text(errors="replace").split() if self._marker.exists() else []
        dialect = self._own_dialect(titles)
        rows, end, start_digest = self._count_rows(dialect or self._dialect)
        if not earlier or (rows and start_digest not in earlier):
            raise self._not_our_file()
        changed = [part for part, digest in self._fingerprint.items() if digest not in earlier]
        if rows and not changed and not dialect:
            changed = ["columns"]
        if changed:
            raise InvalidInput(
                f"cannot resume {self._path}: the {' and the '.join(changed)} changed; {_REMEDY}"
            )
        if rows and dialect:
            self._dialect = dialect
            self._unwritten_header = None
            self.rows_done = rows
            self._file.truncate(end)

    def _own_dialect(self, titles: Sequence[str]) -> Dialect | None:
        """Return the dialect in which the file's header has these titles, if there is one."""
        if self._dialect.is_json:
            return self._dialect
        self._file.seek(0)
        start = self._file.read(len(self._dialect.header(titles)) * 2)
        forms = (
            Dialect(
                False,
                delimiter,
                opening,
                newline,
                "." if delimiter == "," else self._dialect.decimal_mark,
            )
            for delimiter in DELIMITERS
            for newline in ("\r\n", "\n")
            for opening in ("", "\ufeff", f"sep={delimiter}{newline}")
        )
        return next((each for each in forms if start.startswith(each.header(titles))), None)

    def _count_rows(self, dialect: Dialect) -> tuple[int, int, str]:
        """Return the number of whole rows, where they end, and the hash of the file's first one."""
        end = self._file.seek(0)
        records = 0
        quotes = 0
        start = hashlib.sha256()
        while line := self._file.readline():
            if records <= dialect.header_lines:
                start.update(line)
            if not dialect.is_json:
                quotes += line.count(b'"')
            if line.endswith(b"\n") and quotes % 2 == 0:
                records = records + 1
                end = self._file.tell()
        return max(0, records - dialect.header_lines), end, start.hexdigest()

    def _not_our_file(self) -> InvalidInput:
        return InvalidInput(f"{self._path} exists and is not from an earlier run; {_REMEDY}")


_REMEDY = "remove it or choose another --output"


@contextmanager
def open_output(
    path: Path,
    dialect: Dialect,
    titles: Sequence[str],
    fingerprint: dict[str, str],
    source: os.stat_result,
) -> Iterator[Output]:
    """Yield the output. A file is resumed, and is no more readable than its `source`."""
    if path == STANDARD:
        yield Output(sys.stdout.buffer, dialect, titles)
        return
    if userfiles.is_stream(path):
        with path.open("ab") as file:
            yield Output(file, dialect, titles)
        return
    with userfiles.open_privately(path, "a+b", [source]) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(f"another run is writing {path}") from None
        yield _Resumable(file, path, dialect, titles, fingerprint)
