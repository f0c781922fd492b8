"""A file's rows, whichever way it was saved."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ollaya import jsontext
from ollaya.errors import InvalidInput
from ollaya.tables.delimited import find_header, fold, records
from ollaya.textfiles import open_text

# The other keys of a line of labelled JSON Lines.
_BESIDE_A_STATE = {"questions", "labels"}
_INDEX_NAMES = {"column 1", "unnamed: 0", "...1"}


class Record(NamedTuple):
    line: int
    # By column name. Even a bad row keeps what could be read of it.
    values: dict[str, Any]
    problem: str | None = None
    # From a table with a header, rather than a JSON object.
    is_cells: bool = False

    def get(self, column: str) -> Any:
        """Names match whatever their case, with an exact match first."""
        if column in self.values:
            return self.values[column]
        return next(
            (value for name, value in self.values.items() if fold(name) == fold(column)), None
        )

    def state(self, columns: Sequence[str], without: Collection[str] = ()) -> Any:
        """Those columns, else the row, as an object; of only one, its value. None if empty."""
        if not (columns or self.is_cells) and {"state"} == self.values.keys() - _BESIDE_A_STATE:
            columns = ["state"]
        # A header's case is a matter of how the file was saved, and must not move the answer.
        if columns:
            fields = {fold(column): self.get(column) for column in columns}
        else:
            left_out = set(map(fold, without)) | self._index_column()
            kept = {name: v for name, v in self.values.items() if fold(name) not in left_out}
            fields = {fold(name): v for name, v in kept.items()} if self.is_cells else kept
        if self.is_cells:
            fields = {name: (value or "").strip() for name, value in fields.items()}
        if len(fields) != 1:
            return fields if any(v not in ("", None) for v in fields.values()) else None
        (state,) = fields.values()
        if isinstance(state, str):
            return state.strip() or None
        return str(state) if isinstance(state, int | float) else state or None

    def _index_column(self) -> set[str]:
        """R and pandas write each row's number first, under no name. It is no part of the text."""
        name, value = next(iter(self.values.items()), ("", ""))
        is_index = self.is_cells and fold(name) in _INDEX_NAMES and value.strip().isdecimal()
        return {fold(name)} if is_index else set()


def is_json_lines(path: Path) -> bool:
    return path.suffix.lower() in (".jsonl", ".ndjson", ".json")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers")


class Table:
    """`expected` are names that the header should have some of, which tells it from a title."""

    def __init__(self, path: Path, expected: Collection[str] = ()) -> None:
        if is_workbook(path):
            raise InvalidInput(f"{path} is a workbook; save its sheet as CSV UTF-8")
        if path.exists() and not path.is_file():
            raise InvalidInput(
                f"{path} is not a regular file, and it has to be read more than once"
            )
        self.path = path
        self.header = None if is_json_lines(path) else find_header(path, expected)

    def __iter__(self) -> Iterator[Record]:
        return self._delimited() if self.header else self._json_lines()

    def has(self, column: str) -> bool:
        """JSON Lines has no header, so any column may turn up."""
        return not self.header or fold(column) in map(fold, self.header.names)

    def require(self, column: str) -> None:
        if self.header and not self.has(column):
            raise InvalidInput(
                f"{self.path} has no column {column!r}; "
                f"line {self.header.line} has {', '.join(self.header.names)[:300]}"
            )

    def _delimited(self) -> Iterator[Record]:
        assert self.header
        names = self.header.names
        with open_text(self.path) as file:
            for line, cells, problem in records(file, self.header.delimiter):
                if line <= self.header.line:
                    continue
                values = dict(zip(names, [*cells, *[""] * len(names)], strict=False))
                if any(cell.strip() for cell in cells[len(names) :]):
                    values[names[-1]] = self.header.delimiter.join(cells[len(names) - 1 :])
                    too_many = (
                        f"it has {len(cells)} cells and the header has {len(names)}; "
                        "put quotes around text that holds the separator"
                    )
                    yield Record(line, values, too_many, is_cells=True)
                else:
                    yield Record(line, values, problem, is_cells=True)

    def _json_lines(self) -> Iterator[Record]:
        with open_text(self.path) as file:
            is_first = True
            for line, text in enumerate(file, 1):
                if not text.strip():
                    continue
                if is_first and (text.lstrip().startswith("[") or text.strip() == "{"):
                    raise InvalidInput(
                        f"{self.path} is one JSON document; JSON Lines has one object on each line"
                    )
                is_first = False
                yield _json_record(line, text)


def _json_record(line: int, text: str) -> Record:
    try:
        value = jsontext.parse(text, mend=jsontext.whole_characters)
    except jsontext.JsonError as error:
        return Record(
            line,
            {"unread": text.strip()},
            f"it is not valid JSON: {str(error).replace('line 1, ', '')}",
        )
    if isinstance(value, dict):
        return Record(line, value)
    return Record(line, {"unread": value}, "it is not a JSON object")
