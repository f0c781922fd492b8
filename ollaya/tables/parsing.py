"""Lines of text as rows, whether they come from a whole file or one by one."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum, auto

from ollaya.tables import formulas, json_rows, mails
from ollaya.tables.delimited import Header
from ollaya.tables.names import fold
from ollaya.tables.quoting import records
from ollaya.tables.records import Record
from ollaya.util.errors import InvalidInput

LINE_COLUMN = "text"


class Format(Enum):
    """How a file holds its rows."""

    DELIMITED = auto()
    JSON = auto()
    # One state to a line, under the name `LINE_COLUMN`.
    LINES = auto()
    MAIL = auto()


class RowParser:
    """Reads the rows of one format. `label` is their file's name in messages."""

    def __init__(
        self, kind: Format, label: str, expected: Collection[str] = (), header: Header | None = None
    ) -> None:
        self.format = kind
        self.label = label
        self.header = header
        self._expected = set(map(fold, expected))
        # By doubt: the first line of the rows that were read despite it, and how many they are.
        self._doubts: dict[str, tuple[int, int]] = {}

    @property
    def columns(self) -> Sequence[str]:
        """The columns that every row has. Those of JSON are not known beforehand."""
        if self.header:
            return self.header.names
        return {Format.MAIL: mails.COLUMNS, Format.LINES: (LINE_COLUMN,)}.get(self.format, ())

    @property
    def notes(self) -> list[str]:
        """What the user should know of how the rows were read, once they have been."""
        return [
            f"line {line} of {self.label}{f' and {count - 1} more' if count > 1 else ''}: {doubt}"
            for doubt, (line, count) in self._doubts.items()
        ]

    def has(self, column: str) -> bool:
        """Whether the rows may have that column. JSON Lines has no header, so it always may."""
        return self.format is Format.JSON or fold(column) in map(fold, self.columns)

    def require(self, column: str) -> None:
        if not self.has(column):
            where = f"line {self.header.line}" if self.header else "each row"
            raise InvalidInput(
                f"{self.label} has no column {column!r}; "
                f"{where} has {', '.join(self.columns)[:300]}"
            )

    def records(
        self, lines: Iterable[str], is_sound: Callable[[], bool] = lambda: True
    ) -> Iterator[Record]:
        """Yield each row as soon as its last line is read. `is_sound` is as in `quoting`."""
        if self.header:
            return self._delimited(self.header, lines, is_sound)
        numbered = ((line, text) for line, text in enumerate(lines, 1) if text.strip())
        if self.format is Format.JSON:
            return (self.json_record(line, text) for line, text in numbered)
        return (
            Record(line, {LINE_COLUMN: text.removesuffix("\n")}, is_cells=True)
            for line, text in numbered
        )

    def json_record(self, line: int, text: str) -> Record:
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

    def _delimited(
        self, header: Header, lines: Iterable[str], is_sound: Callable[[], bool]
    ) -> Iterator[Record]:
        columns = header.names
        self._doubts = {}
        for line, cells, has_stray_quote, may_be_rows in records(lines, header.delimiter, is_sound):
            if line == header.line and cells[: len(columns)] != header.titles:
                raise InvalidInput(f"the header of {self.label} changed while it was being read")
            if line <= header.line:
                continue
            padded = [*map(formulas.unguarded, cells), *[""] * len(columns)]
            values = dict(zip(columns, padded, strict=False))
            problem = None
            if any(cell.strip() for cell in cells[len(columns) :]):
                values[columns[-1]] = header.delimiter.join(cells[len(columns) - 1 :])
                problem = (
                    "a quote in it is not closed, or not doubled"
                    if has_stray_quote
                    else f"it has {len(cells)} cells and the header has {len(columns)}; "
                    "put quotes around text that holds the separator"
                )
            elif has_stray_quote:
                self._doubt("a quote that is not closed or not doubled was read as text", line)
            if may_be_rows:
                self._doubt("quotes join lines that could be rows of their own into one cell", line)
            yield Record(line, values, problem, is_cells=True)

    def _doubt(self, doubt: str, line: int) -> None:
        first, count = self._doubts.get(doubt, (line, 0))
        self._doubts[doubt] = first, count + 1
