"""Rows without labels: a bounded random sample of a file, whatever its size."""

import hashlib
import heapq
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from ollaya.core.questions import Content, Questions, as_text
from ollaya.datasets import rows
from ollaya.datasets.examples import Example
from ollaya.tables import photos
from ollaya.tables.folders import FolderTable
from ollaya.tables.reading import Table, open_table
from ollaya.tables.records import Record
from ollaya.util.advice import Message
from ollaya.util.errors import InvalidInput
from ollaya.util.phrases import count_of

# More rows would teach little more, and finding their neighbours takes the square of their number.
MOST_TEXTS = 10_000
MOST_PHOTOS = 2000


class PoolRow(NamedTuple):
    """One row of the pool."""

    example: Example
    # What its state was made of, by column.
    cells: dict[str, str]


class Pool(NamedTuple):
    """The sample, in a random order."""

    rows: list[PoolRow]
    # The file or folder, unless the rows were in memory.
    table: Table | FolderTable | None
    notes: list[Message]


def read(
    source: rows.RowSource,
    columns: Sequence[str],
    left_out: Collection[str],
    encoding: str | None = None,
    seed: int = 1,
    *,
    reads_photos: bool = True,
) -> Pool:
    """Return the sample of a file, a folder of photos or mails, or rows in memory.

    Without `columns`, a state is all columns but those `left_out`.
    """
    notes: list[Message] = []
    table: Table | FolderTable | None = None
    if isinstance(source, rows.RowsInMemory):
        given = rows.from_memory(source.rows)
    else:
        table = open_table(source.path, columns, encoding, source.label)
        needed = columns
        if isinstance(table, FolderTable):
            reads_photos &= not table.holds_mails
            needed = [column for column in columns if column not in table.columns]
        given = rows.from_table(table, needed, notes)
    drawn, total = _sample(_with_text(given, columns, left_out, notes), seed)
    if not drawn:
        raise InvalidInput(f"no row has any text{' in ' if columns else ''}{' and '.join(columns)}")
    sample = _with_photos(drawn, notes) if reads_photos else [row for row, _ in drawn]
    if total > len(sample) and len(sample) in (MOST_TEXTS, MOST_PHOTOS):
        notes.append(
            f"working with a random {len(sample):,} of the {total:,} rows, which is enough"
        )
    if not columns and len(names := sample[0].cells) > 1:
        notes.append(rows.several_columns(names))
    return Pool(sample, table, notes)


def cells_of(
    record: Record, columns: Sequence[str], left_out: Collection[str] = ()
) -> dict[str, str]:
    """Return those columns of a row as text, or else all but those `left_out`."""
    fields = record.fields(columns, [*left_out, "labels", "questions"])
    return {name: as_text(value) for name, value in fields.items()}


def state_of(cells: dict[str, str]) -> Content | None:
    """Return the state that these cells make, as it will be when a file of labels is read."""
    state: Content | None = Record(0, cells, is_cells=True).state(list(cells))
    return state


def _with_text(
    source: Iterable[rows.SourceRow],
    columns: Sequence[str],
    left_out: Collection[str],
    notes: list[Message],
) -> Iterator[tuple[PoolRow, Path]]:
    """Yield each row that has a state, with the folder in which any path in it starts."""
    empty = 0
    first_empty = ""
    for row in source:
        if row.record.problem:
            raise InvalidInput(f"{row.where}: {row.record.problem}")
        cells = cells_of(row.record, columns, left_out)
        if state := state_of(cells):
            yield PoolRow(Example(row.id, row.where, state, Questions(()), {}), cells), row.folder
        else:
            empty = empty + 1
            first_empty = first_empty or row.where
    if empty:
        notes.append(f"skipped {count_of(empty, 'row')} with no text, such as {first_empty}")


def _sample(
    source: Iterable[tuple[PoolRow, Path]], seed: int
) -> tuple[list[tuple[PoolRow, Path]], int]:
    """Return the distinct rows whose hashes are lowest, and how many rows there were.

    Hashes give the same order at every start, and after rows are added or moved.
    """
    highest_first: list[int] = []
    kept: dict[int, tuple[PoolRow, Path]] = {}
    total = 0
    for row, folder in source:
        total += 1
        rank = int.from_bytes(hashlib.sha256(f"{seed} {row.example.key}".encode()).digest())
        if rank not in kept:
            kept[rank] = row, folder
            heapq.heappush(highest_first, -rank)
            if len(kept) > MOST_TEXTS:
                del kept[-heapq.heappop(highest_first)]
    return [kept[rank] for rank in sorted(kept)], total


def _with_photos(sample: Sequence[tuple[PoolRow, Path]], notes: list[Message]) -> list[PoolRow]:
    """Return the rows, as photos if most of them name one."""
    taken = [photos.take_photo(row.example.state, folder) for row, folder in sample]
    found = [path is not None and os.path.isfile(path) for _, path in taken]  # noqa: PTH113
    if sum(found) <= len(sample) / 2:
        return [row for row, _ in sample]
    if missing := len(sample) - sum(found):
        where = sample[found.index(False)][0].example.where
        notes.append(f"skipped {count_of(missing, 'row')} whose photo is missing, such as {where}")
    with_photos = [
        row._replace(example=evolve(row.example, state=state, photo=path))
        for (row, _), (state, path), is_found in zip(sample, taken, found, strict=True)
        if is_found
    ]
    return with_photos[:MOST_PHOTOS]
