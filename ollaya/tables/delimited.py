"""CSV as spreadsheets save it: finding the separator and the header, and surviving a bad row."""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ollaya import limits
from ollaya.errors import InvalidInput
from ollaya.textfiles import open_text

_DELIMITERS = ",;\t|"
# For a file of one column, whose text may hold any of the others without quotes.
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES, _MOST_TITLE_ROWS = 300, 10
_SEPARATOR_HINT = re.compile(r'"?sep=.', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None

    @property
    def filled(self) -> set[int]:
        return {place for place, cell in enumerate(self.cells) if cell.strip()}


class Header(NamedTuple):
    line: int
    names: list[str]
    delimiter: str


def fold(name: str) -> str:
    return name.strip().casefold()


def records(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """The rows that are not empty. A stray quote spoils its own line, not those that follow."""
    csv.field_size_limit(limits.BODY_BYTES)
    source, returned = enumerate(lines, 1), deque[tuple[int, str]]()
    taken: list[tuple[int, str]] = []

    def next_line() -> str | None:
        if numbered := (returned.popleft() if returned else next(source, None)):
            taken.append(numbered)
        return numbered[1] if numbered else None

    while True:
        taken.clear()
        try:
            cells = next(
                csv.reader(
                    iter(next_line, None), delimiter=delimiter, strict=True, skipinitialspace=True
                ),
                None,
            )
        except csv.Error:
            returned.extendleft(reversed(taken[1:]))
            yield Row(
                taken[0][0],
                [taken[0][1].rstrip("\n")],
                "a quote in it is not closed, or not doubled",
            )
            continue
        if cells is None:
            return
        if any(cell.strip() for cell in cells):
            yield Row(taken[0][0], cells)


def find_header(path: Path, expected: Collection[str]) -> Header:
    with open_text(path) as file:
        sample = list(islice(file, _SAMPLE_LINES))
    if sample and _SEPARATOR_HINT.match(sample[0]):
        sample[0] = "\n"
    readings = {
        d: [row for row in records(sample, d) if not row.problem]
        for d in _DELIMITERS + _NO_DELIMITER
    }
    if not any(
        any(cell.strip(_DELIMITERS + ' "') for cell in row.cells)
        for rows in readings.values()
        for row in rows
    ):
        raise InvalidInput(f"{path} has no rows")
    delimiter, row = _by_names(path, readings, set(map(fold, expected))) or _by_shape(
        path, readings
    )
    used = max(
        max(r.filled)
        for r in readings[delimiter]
        if r.line >= row.line and len(r.cells) <= len(row.cells)
    )
    names = [
        cell.strip() or f"column {place}" for place, cell in enumerate(row.cells[: used + 1], 1)
    ]
    if repeated := [name for name, count in Counter(map(fold, names)).items() if count > 1]:
        raise InvalidInput(
            f"line {row.line} of {path}, the header, has {repeated[0][:40]!r} twice; rename one"
        )
    return Header(row.line, names, _NO_DELIMITER if len(row.cells) == 1 else delimiter)


def _by_names(
    path: Path, readings: dict[str, list[Row]], expected: set[str]
) -> tuple[str, Row] | None:
    """The first row with most of the expected names, under the separator that makes it widest."""

    def matches(row: Row) -> int:
        return len(expected & set(map(fold, row.cells)))

    candidates = [
        (d, row)
        for d, rows in readings.items()
        for row in rows[: _MOST_TITLE_ROWS + 1]
        if matches(row)
    ]
    if not candidates:
        return None
    delimiter, header = max(candidates, key=lambda c: (matches(c[1]), -c[1].line, len(c[1].filled)))
    following = min((row.line for row in readings[delimiter] if row.line > header.line), default=0)
    if len(header.filled) == 1 and any(
        row.line == following and len(row.filled) > 1 for _, row in candidates
    ):
        raise InvalidInput(
            f"cannot tell if line {header.line} of {path} is the header or a title: "
            f"line {following} has the same column name; remove the title, or quote that line"
        )
    return delimiter, header


def _by_shape(path: Path, readings: dict[str, list[Row]]) -> tuple[str, Row]:
    """The first row as wide as the table, under the separator that makes the table most regular."""

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row.cells) for row in readings[delimiter] if len(row.cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    def ambiguous(row: Row, doubt: str) -> InvalidInput:
        return InvalidInput(
            f"cannot tell if line {row.line} of {path} is the header: {doubt}; "
            "name the text's column with --column"
        )

    delimiter = max(_DELIMITERS, key=regularity)
    (count, width), rows = regularity(delimiter), readings[delimiter]
    if not rows:
        raise InvalidInput(f"no row of {path} can be read; check its quotes")
    place = next(
        (i for i, row in enumerate(rows) if len(row.cells) == width and len(row.filled) > 1), None
    )
    if place is None or place > _MOST_TITLE_ROWS or count < 0.6 * (len(rows) - place):
        first, *rest = next(filter(None, (readings[_NO_DELIMITER], *readings.values())))
        if len(rows[0].filled) > 1:
            return delimiter, rows[0]
        if len(rest) > 1 and rest[0].line > first.line + 1 and rest[1].line == rest[0].line + 1:
            raise ambiguous(first, "an empty line follows it, as one follows a title")
        if len(first.cells[0].split()) > 3:
            raise ambiguous(first, "it reads like a title or a row")
        return delimiter, rows[0]
    header, below = rows[place], rows[place + 1 :]
    if place and any(
        len(cell.split()) > 4 or cell.rstrip().endswith((".", "!", "?")) for cell in header.cells
    ):
        raise ambiguous(rows[0], "the rows under it have more cells")
    # A first column without a name is the index that data frames write.
    if (
        unnamed := {p for row in below if len(row.cells) == width for p in row.filled}
        - header.filled
        - {0}
    ):
        raise ambiguous(header, f"it has no name for column {min(unnamed) + 1}")
    return delimiter, header
