"""A file's rows, whichever way it was saved."""

import hashlib
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from ollaya.tables import json_rows, mails
from ollaya.tables.delimited import find_header, has_named_header
from ollaya.tables.folders import FolderTable
from ollaya.tables.names import fold
from ollaya.tables.parsing import Format, RowParser
from ollaya.tables.quoting import parses_strictly
from ollaya.tables.records import Record
from ollaya.util.errors import InvalidInput, storage_errors
from ollaya.util.textfiles import open_text, require_text

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), Format.DELIMITED),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), Format.JSON),
    **dict.fromkeys((".txt", ".log"), Format.LINES),
    ".eml": Format.MAIL,
}


def format_by_suffix(path: Path) -> Format | None:
    return _FORMATS.get(path.suffix.lower())


def is_json_lines(path: Path) -> bool:
    return format_by_suffix(path) is Format.JSON


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers")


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
        kind = self._find_format()
        is_table = kind is Format.DELIMITED
        self.header = find_header(path, expected, encoding, self.label) if is_table else None
        self.parser = RowParser(kind, self.label, expected, self.header)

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
                ".jsonl for JSON, .txt for one state a line, .eml for a mail or .mbox for many"
            )
        return declared

    @property
    def notes(self) -> list[str]:
        return self.parser.notes

    def digest(self) -> str:
        with self.path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        return content + (self._encoding or "")

    def has(self, column: str) -> bool:
        return self.parser.has(column)

    def require(self, column: str) -> None:
        self.parser.require(column)

    def __iter__(self) -> Iterator[Record]:
        if self.parser.format is Format.MAIL:
            with storage_errors(f"read {self.label}"):
                data = self.path.read_bytes()
            yield Record(1, mails.fields(data, self.label), is_cells=True)
            return
        with open_text(self.path, self._encoding, self.label) as file:
            if self.parser.format is Format.JSON:
                for line, item, text in json_rows.texts(file, self.label):
                    yield self.parser.json_record(line, text)._replace(item=item)
            else:
                yield from self.parser.records(file, cache(self._has_sound_quotes))

    def _has_sound_quotes(self) -> bool:
        assert self.header
        with open_text(self.path, self._encoding, self.label) as file:
            return parses_strictly(file, self.header.delimiter)


def holds_files(path: Path) -> bool:
    """Whether its rows are photos or mails, as those of a folder or a mailbox are."""
    return path.is_dir() or mails.is_mbox(path)


def open_table(
    path: Path, expected: Collection[str], encoding: str | None, label: str
) -> Table | FolderTable:
    return FolderTable(path) if holds_files(path) else Table(path, expected, encoding, label)
