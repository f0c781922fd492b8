"""CSV as spreadsheets save it: finding the separator and the header."""

import codecs
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ollaya.tables.formulas import unguarded
from ollaya.tables.names import fold
from ollaya.tables.quoting import CsvRow, parses_strictly, records
from ollaya.util.advice import Advice, Remedy
from ollaya.util.errors import InvalidInput
from ollaya.util.textfiles import is_utf8, open_text

DELIMITERS = ",;\t|"
# For a file of one column, whose text may hold any of the others without quotes.
_NO_DELIMITER = "\x1f"
_SAMPLE_LINES = 300
_MOST_TITLE_ROWS = 10
_SENTENCE_ENDS = (".", "!", "?", "。")
_DECIMAL = re.compile(r"-?\d+([.,])\d+")
_SEPARATOR_HINT = re.compile(r'"?sep=.', re.IGNORECASE)


class Saved(NamedTuple):
    """How a file was saved, beside its separator."""

    # A byte order mark, or another encoding: either way, its program needs the mark to read UTF-8.
    has_mark: bool
    has_hint: bool
    newline: str
    has_decimal_commas: bool


class Header(NamedTuple):
    """A table's header row, and how the file was saved."""

    line: int
    # The names are distinct, and the titles are as they were written.
    names: list[str]
    titles: list[str]
    delimiter: str
    saved: Saved


def has_named_header(
    path: Path, expected: Collection[str], encoding: str | None, label: str
) -> bool:
    """Whether one of the first lines has a cell that is one of these names, which are folded."""
    with open_text(path, encoding, label) as file:
        sample = [line.removeprefix("\ufeff") for line in islice(file, _SAMPLE_LINES)]
    return any(
        fold(unguarded(cell)) in expected
        for delimiter in (DELIMITERS if expected else "")
        for row in islice(records(sample, delimiter), _MOST_TITLE_ROWS + 1)
        for cell in row.cells
    )


def find_header(path: Path, expected: Collection[str], encoding: str | None, label: str) -> Header:
    with open_text(path, encoding, label) as file:
        sample = list(islice(file, _SAMPLE_LINES))
        newline = "\n" if file.newlines == "\n" else "\r\n"
    # An encoding that names its byte order, such as utf-16-le, leaves the mark in.
    sample[:1] = [line.removeprefix("\ufeff") for line in sample[:1]]
    if has_hint := bool(sample and _SEPARATOR_HINT.match(sample[0])):
        sample[0] = "\n"
    readings = {
        d: [
            row
            for row in records(sample, d, partial(parses_strictly, sample, d))
            if not row.has_stray_quote
        ]
        for d in DELIMITERS + _NO_DELIMITER
    }
    if not any(
        any(cell.strip(DELIMITERS + ' "') for cell in row.cells)
        for rows in readings.values()
        for row in rows
    ):
        raise InvalidInput(f"{label} has no rows")
    delimiter, row = _by_names(label, readings, set(map(fold, expected))) or _by_shape(
        label, readings
    )
    used = max(
        max(r.filled)
        for r in readings[delimiter]
        if r.line >= row.line and len(r.cells) <= len(row.cells)
    )
    names = [
        unguarded(cell).strip() or f"column {index}"
        for index, cell in enumerate(row.cells[: used + 1], 1)
    ]
    titles = row.cells[: used + 1]
    counts = Counter[str]()
    for index, name in enumerate(names):
        counts[fold(name)] += 1
        if counts[fold(name)] > 1:
            if not expected or fold(name) in map(fold, expected):
                cause = f"line {row.line} of {label}, the header, has {name[:40]!r} twice"
                raise InvalidInput(
                    f"{cause}; rename one" if expected else Advice(cause, Remedy.NAME_TEXT_COLUMN)
                )
            names[index] = f"{name} (column {index + 1})"
    with path.open("rb") as raw:
        has_mark = raw.read(3) == codecs.BOM_UTF8 or not is_utf8(encoding)
    cells = [cell.strip() for each in readings[delimiter] for cell in each.cells]
    marks = {number[1] for number in map(_DECIMAL.fullmatch, cells) if number}
    saved = Saved(has_mark, has_hint, newline, delimiter == ";" and marks == {","})
    if len(row.cells) == 1:
        delimiter = _NO_DELIMITER
    return Header(row.line, names, titles, delimiter, saved)


def _by_names(
    label: str, readings: dict[str, list[CsvRow]], expected: set[str]
) -> tuple[str, CsvRow] | None:
    """Return the separator and the first row that give most of the expected names."""

    def matches(row: CsvRow) -> int:
        return len(expected & {fold(unguarded(cell)) for cell in row.cells})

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
            f"cannot tell if line {header.line} of {label} is the header or a title: "
            f"line {following} has the same column name; remove the title, or quote that line"
        )
    return delimiter, header


def _by_shape(label: str, readings: dict[str, list[CsvRow]]) -> tuple[str, CsvRow]:
    """Return the separator that makes the table most regular, and the first row that wide."""

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter(len(row.cells) for row in readings[delimiter] if len(row.cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    def ambiguous(row: CsvRow, doubt: str) -> InvalidInput:
        cause = f"cannot tell if line {row.line} of {label} is the header: {doubt}"
        return InvalidInput(Advice(cause, Remedy.NAME_TEXT_COLUMN_OR_ADD_HEADER))

    delimiter = max(DELIMITERS, key=regularity)
    (count, width) = regularity(delimiter)
    rows = readings[delimiter]
    if not rows:
        raise InvalidInput(f"no row of {label} can be read; check its quotes")
    index = next(
        (i for i, row in enumerate(rows) if len(row.cells) == width and len(row.filled) > 1), None
    )
    if index is None or index > _MOST_TITLE_ROWS or count < 0.6 * (len(rows) - index):
        first, *rest = next(filter(None, (readings[_NO_DELIMITER], *readings.values())))
        if len(rows[0].filled) > 1:
            if _reads_like_text(rows[0]):
                raise ambiguous(rows[0], "it reads like a row")
            return delimiter, rows[0]
        if len(rest) > 1 and rest[0].line > first.line + 1 and rest[1].line == rest[0].line + 1:
            raise ambiguous(first, "an empty line follows it, as one follows a title")
        if len(first.cells[0].split()) > 3 or _reads_like_text(first):
            raise ambiguous(first, "it reads like a title or a row")
        return delimiter, rows[0]
    header = rows[index]
    below = rows[index + 1 :]
    if _reads_like_text(header):
        raise ambiguous(
            rows[0], "the rows under it have more cells" if index else "it reads like a row"
        )
    # A first column without a name is the index that data frames write.
    if (
        unnamed := {p for row in below if len(row.cells) == width for p in row.filled}
        - header.filled
        - {0}
    ):
        raise ambiguous(header, f"it has no name for column {min(unnamed) + 1}")
    return delimiter, header


def _reads_like_text(row: CsvRow) -> bool:
    """Whether a cell is a sentence. "No." may be a column's name."""
    words = [cell.split() for cell in row.cells]
    return any(len(own) > 4 or (len(own) > 1 and own[-1].endswith(_SENTENCE_ENDS)) for own in words)


def header_for(path: Path, label: str) -> str:
    """Return a line that names the columns of a UTF-8 table which has no header."""
    with open_text(path, None, label) as file:
        sample = list(islice(file, _SAMPLE_LINES))
        newline = "\n" if file.newlines == "\n" else "\r\n"
    widths = {
        delimiter: [len(row.cells) for row in records(sample, delimiter) if row.filled]
        for delimiter in DELIMITERS
    }
    # In a single column of sentences, only some rows have a comma.
    regular = [d for d, own in widths.items() if own and min(own) == max(own) > 1]
    delimiter = max(regular, key=lambda d: widths[d][0], default="")
    count = widths[delimiter][0] if delimiter else 1
    return delimiter.join(f"column {number}" for number in range(1, count + 1)) + newline
