"""A table's lines as rows of cells, where a stray quote neither merges rows nor loses them."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from ollaya.util import limits

_WHOLE_NUMBER = re.compile(r"\s*\d+\s*")


class CsvRow(NamedTuple):
    """One row of cells, with the line that it starts on."""

    line: int
    cells: list[str]
    # Its quotes break the rules, so it is one line whose stray quotes are text.
    has_stray_quote: bool = False
    # It is several lines in quotes, each of which would also do as a row.
    may_be_rows: bool = False

    @property
    def filled(self) -> set[int]:
        return {index for index, cell in enumerate(self.cells) if cell.strip()}


def parses_strictly(lines: Iterable[str], delimiter: str) -> bool:
    """Whether all of a file's quotes keep CSV's rules."""
    try:
        deque(_reader(lines, delimiter), maxlen=0)
    except csv.Error:
        return False
    return True


def records(
    lines: Iterable[str], delimiter: str, is_sound: Callable[[], bool] = lambda: True
) -> Iterator[CsvRow]:
    """Yield the rows that are not empty.

    Lines that quotes join are split again only if they look like rows, and the file is TSV, whose
    writers seldom quote, or `is_sound` says that its quotes are broken elsewhere.
    """
    source = enumerate(lines, 1)
    returned = deque[tuple[int, str]]()
    taken: list[tuple[int, str]] = []

    def next_line() -> str | None:
        if numbered := (returned.popleft() if returned else next(source, None)):
            taken.append(numbered)
        return numbered[1] if numbered else None

    while True:
        taken.clear()
        try:
            cells = next(_reader(iter(next_line, None), delimiter))
        except StopIteration:
            return
        except csv.Error:
            cells = None
        apart = []
        if len(taken) > 1:
            apart = [_split(text, delimiter) for _, text in taken if text.strip()]
        may_be_rows = len(apart) > 1 and all(len(each) == len(cells or ()) for each in apart)
        looks_like_rows = may_be_rows and _are_rows(apart, delimiter)
        if cells is None or (looks_like_rows and (delimiter == "\t" or not is_sound())):
            returned.extendleft(reversed(taken[1:]))
            yield CsvRow(taken[0][0], _split(taken[0][1], delimiter), has_stray_quote=True)
        elif any(cell.strip() for cell in cells):
            text = "".join(line for _, line in taken)
            yield CsvRow(taken[0][0], _with_spaces(cells, text, delimiter), may_be_rows=may_be_rows)


def _with_spaces(cells: list[str], text: str, delimiter: str) -> list[str]:
    """Return the cells with their first spaces, which the reader skips to look for a quote."""
    if not (text.startswith(" ") or f"{delimiter} " in text):
        return cells
    spaced = _split(text, delimiter)
    return spaced if len(spaced) == len(cells) else cells


def _reader(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    csv.field_size_limit(8 * limits.BODY_BYTES)
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)


def _are_rows(lines: Sequence[Sequence[str]], delimiter: str) -> bool:
    """Whether lines that quotes join look like rows of their own.

    Text has commas, but seldom the same number of tabs, or a bare number, on every line.
    """
    columns = list(zip(*lines, strict=True))
    has_numbers = any(all(map(_WHOLE_NUMBER.fullmatch, column)) for column in columns)
    return len(columns) > 1 and (delimiter == "\t" or has_numbers)


def _split(line: str, delimiter: str) -> list[str]:
    """Return one line's cells. A cell is in quotes only if they close just before a separator."""
    mark = re.escape(delimiter)
    cell = re.compile(rf' *"((?:[^"]++|"")*+)" *{mark}|([^{mark}]*+){mark}')
    found = cell.finditer(line.rstrip("\n") + delimiter)
    return [each[2] if each[1] is None else each[1].replace('""', '"') for each in found]
