"""A file's rows, whichever way it was saved."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from functools import cache
from pathlib import Path

from ollaya.tables import formulas, json_rows, mails, photos
from ollaya.tables.delimited import Header, find_header, has_named_header
from ollaya.tables.names import fold
from ollaya.tables.quoting import parses_strictly, records
from ollaya.tables.records import Record
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput, storage_errors
from ollaya.util.textfiles import open_text, require_text


def is_json_lines(path: Path) -> bool:
    return format_by_suffix(path) is Format.JSON


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers")


class Format(Enum):
    """How a file holds its rows."""

    DELIMITED = auto()
    JSON = auto()
    # One state to a line, under the name `LINE_COLUMN`.
    LINES = auto()
    MAIL = auto()


def format_by_suffix(path: Path) -> Format | None:
    return _FORMATS.get(path.suffix.lower())


LINE_COLUMN = "text"
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), Format.DELIMITED),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSON),
    **dict.fromkeys((".txt", ".log"), Format.LINES),
    ".eml": Format.MAIL,
}


class Table:
    """A table, JSON, lines of text or a mail, whose rows can be read any number of times."""

    def __init__(
        self,
        path: Path,
        expected: Collection[str] = (),
        encoding: str | None = None,
        label: str | None = None,
    ) -> None:
        """Find the header.

        It should have some of the `expected` names, which tell it from a title. `label` is the
        file's name in messages.
        """
        if is_workbook(path):
            raise InvalidInput(f"{path} is a workbook; save its sheet as CSV UTF-8")
        if path.exists() and not path.is_file():
            raise InvalidInput(
                f"{path} is not a regular file, and it has to be read more than once"
            )
        self.path = path
        self.folder = path.parent
        self.label = label or str(path)
        self._expected = set(map(fold, expected))
        self._encoding = encoding
        self._format = self._find_format()
        self.header: Header | None = None
        if self._format is Format.DELIMITED:
            self.header = find_header(path, expected, encoding, self.label)
        # The lines of the rows that were read despite doubts.
        self._stray_quotes: set[int] = set()
        self._may_be_rows: set[int] = set()

    def _find_format(self) -> Format:
        declared = format_by_suffix(self.path)
        if declared is Format.MAIL:
            return declared
        require_text(self.path, self._encoding, self.label)
        # A spreadsheet saves a table as .txt too. A header with the names that were given shows it.
        may_be_table = declared in (None, Format.LINES)
        if may_be_table and has_named_header(self.path, self._expected, self._encoding, self.label):
            return Format.DELIMITED
        if not declared:
            raise InvalidInput(
                f"cannot tell how {self.label} holds its rows; end its name in .csv for a table, "
                ".jsonl for JSON, .txt for one state a line or .eml for a mail"
            )
        return declared

    @property
    def notes(self) -> list[str]:
        """What the user should know of how it was read, once it has been."""
        doubts = {
            "a quote that is not closed or not doubled was read as text": self._stray_quotes,
            "quotes join lines that could be rows of their own into one cell": self._may_be_rows,
        }
        notes = []
        for doubt, lines in doubts.items():
            if lines:
                more = f" and {len(lines) - 1} more" if len(lines) > 1 else ""
                notes.append(f"line {min(lines)} of {self.label}{more}: {doubt}")
        return notes

    def digest(self) -> str:
        with self.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return content + (self._encoding or "")

    def __iter__(self) -> Iterator[Record]:
        readers = {
            Format.DELIMITED: self._delimited,
            Format.JSON: self._json_lines,
            Format.LINES: self._lines,
            Format.MAIL: self._mail,
        }
        return readers[self._format]()

    def has(self, column: str) -> bool:
        """Whether the file may have that column. JSON Lines has no header, so it always may."""
        return self._format is Format.JSON or fold(column) in map(fold, self._columns)

    def require(self, column: str) -> None:
        if not self.has(column):
            where = f"line {self.header.line}" if self.header else "each row"
            raise InvalidInput(
                f"{self.label} has no column {column!r}; "
                f"{where} has {', '.join(self._columns)[:300]}"
            )

    @property
    def _columns(self) -> Sequence[str]:
        if self.header:
            return self.header.names
        return mails.COLUMNS if self._format is Format.MAIL else [LINE_COLUMN]

    def _lines(self) -> Iterator[Record]:
        with open_text(self.path, self._encoding, self.label) as file:
            for line, text in enumerate(file, 1):
                if text.strip():
                    yield Record(line, {LINE_COLUMN: text.removesuffix("\n")}, is_cells=True)

    def _mail(self) -> Iterator[Record]:
        with storage_errors(f"read {self.label}"):
            data = self.path.read_bytes()
        yield Record(1, mails.fields(data, self.label), is_cells=True)

    def _delimited(self) -> Iterator[Record]:
        assert self.header
        columns = self.header.names
        delimiter = self.header.delimiter

        @cache
        def is_sound() -> bool:
            with open_text(self.path, self._encoding, self.label) as again:
                return parses_strictly(again, delimiter)

        with open_text(self.path, self._encoding, self.label) as file:
            for line, cells, has_stray_quote, may_be_rows in records(file, delimiter, is_sound):
                if line <= self.header.line:
                    continue
                values = dict(
                    zip(
                        columns,
                        [*map(formulas.unguarded, cells), *[""] * len(columns)],
                        strict=False,
                    )
                )
                problem = None
                if any(cell.strip() for cell in cells[len(columns) :]):
                    values[columns[-1]] = delimiter.join(cells[len(columns) - 1 :])
                    problem = (
                        "a quote in it is not closed, or not doubled"
                        if has_stray_quote
                        else f"it has {len(cells)} cells and the header has {len(columns)}; "
                        "put quotes around text that holds the separator"
                    )
                elif has_stray_quote:
                    self._stray_quotes.add(line)
                if may_be_rows:
                    self._may_be_rows.add(line)
                yield Record(line, values, problem, is_cells=True)

    def _json_lines(self) -> Iterator[Record]:
        with open_text(self.path, self._encoding, self.label) as file:
            for line, item, text in json_rows.texts(file, self.label):
                yield self._json_record(line, text)._replace(item=item)

    def _json_record(self, line: int, text: str) -> Record:
        try:
            value, repeated = json_rows.loosely(text)
        except (ValueError, RecursionError) as error:
            cause = "it is nested too deep, or has a number that is too long"
            if isinstance(error, json.JSONDecodeError):
                cause = f"{error.msg}: column {error.colno}"
            return Record(line, {"unread": text.strip()}, f"it is not valid JSON: {cause}")
        if not isinstance(value, dict):
            return Record(line, {"unread": value}, "it is not a JSON object")
        outermost = {name.partition(".")[0] for name in self._expected}
        used = [key for key in repeated if fold(key) in self._expected | outermost]
        return Record(line, value, f"it has the key {used[0]!r} twice" if used else None)


class PhotoTable:
    """A folder of photos, as a table with the one column of their paths."""

    header = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path
        self.label = str(path)
        listed = photos.list_folder(path)
        self._photos = listed.photos
        self.notes = listed.notes

    def __iter__(self) -> Iterator[Record]:
        return (Record(0, {photos.COLUMN: str(photo)}) for photo in self._photos)

    def require(self, column: str) -> None:
        raise InvalidInput(f"{self.label} is a folder of photos, and has no column {column!r}")

    def digest(self) -> str:
        sizes = [(str(photo), os.lstat(self.path / photo).st_size) for photo in self._photos]
        return hashlib.sha256(jsontext.compact(sizes)).hexdigest()
