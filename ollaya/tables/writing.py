"""Rows with their answers, written as their input was."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol, Self

from ollaya.tables import formulas
from ollaya.tables.delimited import DELIMITERS, Header
from ollaya.tables.reading import is_json_lines
from ollaya.util import jsontext, userfiles

# Standard input or output.
STANDARD = Path("-")
# What a terminal would obey rather than show.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def is_unnamed(output: Path) -> bool:
    """Whether it is a stream without a suffix, which gets its input's format."""
    return output == STANDARD or (userfiles.is_stream(output) and not output.suffix)


def cell_text(value: object) -> str:
    """Return a value as a cell. Text that a spreadsheet would run gets an apostrophe in front."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else jsontext.compact(value).decode()
    return formulas.guarded(text)


class Source(Protocol):
    """What an output takes from its input: the format of its suffix, and any header."""

    @property
    def path(self) -> Path: ...

    @property
    def header(self) -> Header | None: ...


class Dialect(NamedTuple):
    """How an output file is written."""

    is_json: bool = False
    delimiter: str = ","
    # A byte order mark, or a line that names the separator.
    opening: str = ""
    newline: str = "\r\n"
    decimal_mark: str = "."

    @classmethod
    def of(cls, path: Path, source: Source) -> Self:
        if is_json_lines(source.path if is_unnamed(path) else path):
            return cls(is_json=True)
        is_tsv, was_tsv = (each.suffix.lower() == ".tsv" for each in (path, source.path))
        if not (header := source.header):
            return cls(delimiter="\t" if is_tsv else ",")
        delimiter = header.delimiter if header.delimiter in DELIMITERS else ","
        if is_tsv or (was_tsv and not is_unnamed(path)):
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

    def marks_done(self) -> Iterator[str]:
        """Yield the marks of the rows that an earlier run wrote."""
        return iter(())

    def announce(self, marks: Sequence[str]) -> None:
        """Be told the marks of the rows that are about to be written."""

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
