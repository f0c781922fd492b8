"""Rows from files or from memory, before anything is known of their labels."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from ollaya.tables.folders import FolderTable
from ollaya.tables.reading import Table
from ollaya.tables.records import Record
from ollaya.util import jsontext
from ollaya.util.advice import Advice, Message, Remedy
from ollaya.util.errors import InvalidInput
from ollaya.util.phrases import count_of
from ollaya.util.values import plain, rows_of

_SPLIT = re.compile(
    r"(?i)(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?)[ _-]?(set|data)?"
)


@frozen
class RowFile:
    """A file of rows, a mailbox, or a folder of photos or mails."""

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


def from_table(
    table: Table | FolderTable, needed: Sequence[str], notes: list[Message]
) -> Iterator[SourceRow]:
    """Yield a file's rows, or a folder's without labels."""
    for column in needed:
        table.require(column)
    count = 0
    for record in _readable(table, notes):
        where = _where(table, record)
        yield SourceRow(RowId(str(table.path), count), where, record, table.folder)
        count += 1
    if not count:
        raise InvalidInput(f"{table.label} has no rows")
    notes += table.notes


def from_folder(table: FolderTable, label: str, notes: list[Message]) -> Iterator[SourceRow]:
    """Yield a folder's photos or mails as rows, each with the `Entry.label` that it is under."""
    path = table.path
    notes += table.notes
    folders = sorted({entry.label for entry in table.entries} - {""})
    splits = [name for name in folders if _SPLIT.fullmatch(name)]
    # Beside "bus" and "car", one folder "train" is a label.
    if len(splits) > 1 or (splits and splits == folders):
        learnt = min(splits, key=lambda name: "train" not in name.lower())
        raise InvalidInput(
            f"the folders in {path} are {', '.join(splits)}, which are no labels; name the one "
            f"that has a folder for each label, such as {path / learnt}"
        )
    labelled = (
        record._replace(values=jsontext.whole_characters(record.values | {label: entry.label}))
        for entry in table.entries
        for record in entry.records()
    )
    for number, record in enumerate(_without_bad_mails(labelled, notes)):
        yield SourceRow(RowId(str(path), number), _where(table, record), record, path)


def _readable(table: Table | FolderTable, notes: list[Message]) -> Iterable[Record]:
    return _without_bad_mails(table, notes) if isinstance(table, FolderTable) else table


def _without_bad_mails(records: Iterable[Record], notes: list[Message]) -> Iterator[Record]:
    """Yield the rows that could be read, and note the others, which their user cannot mend."""
    problems = []
    for record in records:
        if record.problem:
            problems.append(record.problem)
        else:
            yield record
    if problems:
        notes.append(f"skipped {count_of(len(problems), 'mail')}; for one, {problems[0]}")


def _where(table: Table | FolderTable, record: Record) -> str:
    if isinstance(table, Table):
        return f"{record.place} of {table.label}"
    folder = table.path if table.path.is_dir() else table.path.parent
    return str(folder / record.values[table.columns[0]])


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
