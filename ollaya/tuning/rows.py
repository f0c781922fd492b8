"""Rows from files or from memory, before anything is known of their labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ollaya import jsontext
from ollaya.errors import InvalidInput
from ollaya.tables import photos
from ollaya.tables.reading import Record, Table
from ollaya.values import plain, rows_of


class Row(NamedTuple):
    where: str
    record: Record
    # Where a relative path in it starts.
    folder: Path = Path()


def from_table(table: Table, needed: Sequence[str], notes: list[str]) -> Iterator[Row]:
    path, count = table.path, 0
    for column in needed:
        table.require(column)
    for record in table:
        count += 1
        yield Row(f"line {record.line} of {path}", record, path.parent)
    if not count:
        raise InvalidInput(f"{path} has no rows")
    notes += table.notes


def from_folder(path: Path, label: str, notes: list[str]) -> Iterator[Row]:
    """A photo's label is the name of the folder under `path` that it is in."""
    listed = photos.list_folder(path)
    notes += listed.notes
    for photo in listed.photos:
        values = {photos.COLUMN: str(photo), label: photo.parts[0] if photo.parts[1:] else ""}
        yield Row(str(path / photo), Record(0, jsontext.whole_characters(values)), path)


def from_memory(rows: Any) -> Iterator[Row]:
    """Mappings, objects with fields, or a data frame. Rows count from 0, as their caller's do."""
    for place, row in enumerate(rows_of(rows)):
        try:
            values = jsontext.whole_characters(plain(row))
        except TypeError as error:
            raise InvalidInput(f"row {place} has no form in JSON: {error}") from None
        if not isinstance(values, dict):
            raise InvalidInput(f"row {place} is a {type(row).__name__}; each row is a mapping")
        yield Row(f"row {place}", Record(place, {str(key): values[key] for key in values}))
