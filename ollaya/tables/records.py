"""One row of a user's file, and the state that it makes."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ollaya.tables import names
from ollaya.tables.names import fold

# The other keys of a line of labelled JSON Lines.
_BESIDE_A_STATE = {"questions", "labels"}
_INDEX_NAMES = {"column 1", "unnamed: 0", "...1"}


class Record(NamedTuple):
    """One row of a file, by column name."""

    line: int
    # By column name. Even a bad row keeps what could be read of it.
    values: dict[str, Any]
    problem: str | None = None
    # From a table with a header, rather than a JSON object.
    is_cells: bool = False
    # Its number from 1, if it is an item of a JSON array.
    item: int = 0
    # The columns that only say where it is from, and are no part of its state unless named.
    origin_columns: Collection[str] = ()
    # In input that can grow: what a later run knows this row by. It has no line break.
    mark: str = ""

    @property
    def place(self) -> str:
        """Where it is, for messages. The items of a JSON array may all be on one line."""
        return f"item {self.item} (line {self.line})" if self.item else f"line {self.line}"

    def has(self, column: str) -> bool:
        return names.keys_to(self.values, column) is not None

    def get(self, column: str) -> Any:
        """Return a column's value, or None. A dotted name reaches into objects and lists."""
        keys = names.keys_to(self.values, column)
        return names.at(self.values, keys) if keys else None

    def state(self, columns: Sequence[str], without: Collection[str] = ()) -> Any:
        """Return those columns, or else the row, as a state, or None if it is empty.

        One column gives its value, and several give an object.
        """
        fields = self.fields(columns, without)
        if len(fields) != 1:
            return fields if any(v not in ("", None) for v in fields.values()) else None
        (state,) = fields.values()
        if isinstance(state, str):
            return state.strip() or None
        return str(state) if isinstance(state, int | float) else state or None

    def fields(self, columns: Sequence[str], without: Collection[str] = ()) -> dict[str, Any]:
        """Return the values of those columns, or else of all but those `without`, by name."""
        if not (columns or self.is_cells) and {"state"} == self.values.keys() - _BESIDE_A_STATE:
            columns = ["state"]
        row = self
        # A label inside an object must not be read with the text beside it.
        for name in without:
            if "." in name and (keys := names.keys_to(row.values, name)):
                row = row._replace(values=names.without(row.values, keys))
        # A header's case is a matter of how the file was saved, and must not move the answer.
        if columns:
            fields = {fold(column): row.get(column) for column in columns}
        else:
            left_out = {*map(fold, without), *self._index_column(), *self.origin_columns}
            kept = {name: v for name, v in row.values.items() if fold(name) not in left_out}
            fields = {fold(name): v for name, v in kept.items()} if self.is_cells else kept
        if self.is_cells:
            fields = {name: (value or "").strip() for name, value in fields.items()}
        return fields

    def _index_column(self) -> set[str]:
        """Return the unnamed first column in which R and pandas number the rows, if any."""
        name, value = next(iter(self.values.items()), ("", ""))
        is_index = self.is_cells and fold(name) in _INDEX_NAMES and value.strip().isdecimal()
        return {fold(name)} if is_index else set()
