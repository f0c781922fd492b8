"""Rows from files or from memory, before anything is known of their labels."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from ollaya.tables import photos
from ollaya.tables.reading import PhotoTable, Table
from ollaya.tables.records import Record
from ollaya.util import jsontext
from ollaya.util.advice import Advice, Message, Remedy
from ollaya.util.errors import InvalidInput
from ollaya.util.values import plain, rows_of

_SPLIT = re.compile(
    r"(?i)(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?)[ _-]?(set|data)?"
)


@frozen
class RowFile:
    """A file of rows, or a folder of photos."""

    path: Path
    # What the user calls it, if that is not its path.
    name: str | None = None

    @property
    def label(self) -> str:
        return self.name or str(self.path)


@frozen
class RowsInMemory:
    """Rows that a program gave: an iterable of mappings or objects, or a data frame."""

    rows: object


RowSource = RowFile | RowsInMemory


class RowId(NamedTuple):
    """A row's identity. Its line will not do, as the rows of a JSON array can share one."""

    # The file or folder, or "" for rows in memory.
    source: str
    number: int


class SourceRow(NamedTuple):
    """One row as it was read, with where it came from."""

    id: RowId
    # For messages, such as "line 7 of tickets.csv".
    where: str
    record: Record
    # Where a relative path in it starts.
    folder: Path = Path()


def from_table(table: Table, needed: Sequence[str], notes: list[Message]) -> Iterator[SourceRow]:
    path = table.path
    count = 0
    for column in needed:
        table.require(column)
    for record in table:
        yield SourceRow(
            RowId(str(path), count), f"{record.place} of {table.label}", record, path.parent
        )
        count += 1
    if not count:
        raise InvalidInput(f"{table.label} has no rows")
    notes += table.notes


def from_folder(path: Path, label: str, notes: list[Message]) -> Iterator[SourceRow]:
    """Yield a folder's photos as rows. A label is the name of the folder under `path`."""
    listed = photos.list_folder(path)
    notes += listed.notes
    folders = sorted({photo.parts[0] for photo in listed.photos if len(photo.parts) > 1})
    splits = [name for name in folders if _SPLIT.fullmatch(name)]
    # Beside "bus" and "car", one folder "train" is a label.
    if len(splits) > 1 or (splits and splits == folders):
        learnt = min(splits, key=lambda name: "train" not in name.lower())
        raise InvalidInput(
            f"the folders in {path} are {', '.join(splits)}, which are no labels; name the one "
            f"that has a folder for each label, such as {path / learnt}"
        )
    for number, photo in enumerate(listed.photos):
        folder = photo.parts[0] if len(photo.parts) > 1 else ""
        values = {photos.COLUMN: str(photo), label: folder}
        record = Record(0, jsontext.whole_characters(values))
        yield SourceRow(RowId(str(path), number), str(path / photo), record, path)


def from_photos(table: PhotoTable, notes: list[Message]) -> Iterator[SourceRow]:
    """Yield a folder's photos as rows without labels."""
    notes += table.notes
    for number, record in enumerate(table):
        where = str(table.path / record.values[photos.COLUMN])
        yield SourceRow(RowId(str(table.path), number), where, record, table.path)


def from_memory(rows: object) -> Iterator[SourceRow]:
    """Yield rows from mappings, objects or a data frame.

    They count from 0, as their caller's do.
    """
    for index, row in enumerate(rows_of(rows)):
        try:
            values = jsontext.whole_characters(plain(row))
        except TypeError as error:
            raise InvalidInput(f"row {index} has no form in JSON: {error}") from None
        if not isinstance(values, dict):
            raise InvalidInput(f"row {index} is a {type(row).__name__}; each row is a mapping")
        record = Record(index, {str(key): values[key] for key in values})
        yield SourceRow(RowId("", index), f"row {index}", record)


def several_columns(names: Iterable[str]) -> Advice:
    """Return the note for a state that is made of several columns, as none was named."""
    cause = f"the state is the columns {', '.join(names)[:200]} together"
    return Advice(cause, Remedy.PICK_ONE_COLUMN)
