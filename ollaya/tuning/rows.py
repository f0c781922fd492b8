"""Rows from files or from memory, before anything is known of their labels."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from ollaya import jsontext
from ollaya.errors import InvalidInput
from ollaya.tables import photos
from ollaya.tables.reading import Record, Table


class Row(NamedTuple):
    where: str
    record: Record
    # Where a relative path in it starts.
    folder: Path = Path()


def from_file(path: Path, needed: Sequence[str], some_of: Collection[str]) -> Iterator[Row]:
    """It must have the `needed` columns. `some_of` help to tell its header from a title."""
    table, count = Table(path, [*needed, *some_of]), 0
    for column in needed:
        table.require(column)
    for record in table:
        count += 1
        yield Row(f"line {record.line} of {path}", record, path.parent)
    if not count:
        raise InvalidInput(f"{path} has no rows")


def from_folder(path: Path, label: str, notes: list[str]) -> Iterator[Row]:
    """A photo's label is the name of the folder under `path` that it is in."""
    listed = photos.list_folder(path)
    notes += listed.notes
    for photo in listed.photos:
        values = {photos.COLUMN: str(photo), label: photo.parts[0] if photo.parts[1:] else ""}
        yield Row(str(path / photo), Record(0, jsontext.whole_characters(values)), path)


def from_memory(rows: Any) -> Iterator[Row]:
    """Mappings, or a data frame. Rows count from 0, as their caller's do."""
    listed: Iterable[object] = rows.to_dict("records") if hasattr(rows, "columns") else rows
    for place, row in enumerate(listed):
        if not isinstance(row, Mapping):
            raise InvalidInput(f"row {place} is a {type(row).__name__}; each row is a mapping")
        values = jsontext.whole_characters(_plain(row))
        yield Row(f"row {place}", Record(place, values))


def _plain(value: Any) -> Any:
    """As JSON would hold it, with pandas' missing values as None."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Enum):
        value = value.value
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    return None if str(value) in ("<NA>", "NaT") else str(value)
