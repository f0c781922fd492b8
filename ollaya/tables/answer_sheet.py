"""A table's rows as states, and the same rows written out with their answers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ollaya.core.results import Decision
from ollaya.tables import answer_columns, photos
from ollaya.tables.folders import FolderTable
from ollaya.tables.reading import Table
from ollaya.tables.records import Record
from ollaya.tables.writing import Dialect, Output, Source
from ollaya.util.errors import InvalidInput

_MOST_COLUMNS = 2000


class InputRow(NamedTuple):
    """A row of the input, with the state and the photo that it is asked about."""

    record: Record
    state: Any
    photo: Path | None
    # Why the row cannot be asked about at all.
    problem: str | None

    @classmethod
    def of(cls, record: Record, chosen: Sequence[str], photo_folder: Path | None) -> "InputRow":
        problem = record.problem
        state = record.state(chosen)
        photo = None
        if not problem and state is None:
            problem = f"its {chosen[0]} is empty" if len(chosen) == 1 else "it is empty"
        if photo_folder and not problem:
            state, photo = photos.take_photo(state, photo_folder)
        return cls(record, state, photo, problem)

    def placed(self, reply: Decision | str) -> Decision | str:
        """Return its decision, or why it has none, with its line in front."""
        has_line = isinstance(reply, str) and self.record.line
        return f"{self.record.place}: {reply}" if has_line else reply


class AnswerSheet:
    """The output's columns: the input's own, then those that `answer_columns` added."""

    def __init__(
        self,
        table: Source,
        columns: Sequence[str],
        added: Mapping[str, str],
        dialect: Dialect,
    ) -> None:
        self._columns = columns
        self._added = added
        self._is_json = dialect.is_json
        self._keys = {**added, **answer_columns.distinct([["answers"]], columns)}
        self.titles = [*(table.header.titles if table.header else columns), *added.values()]

    def write(self, output: Output, record: Record, result: Decision | str) -> None:
        """Write a row with its decision, or with why it has none."""
        if self._is_json:
            fields = answer_columns.json_fields(result)
            keys = [self._keys[key] for key in fields]
            if not record.values.keys().isdisjoint(keys):
                # The keys of live rows are not known beforehand.
                keys = list(
                    answer_columns.distinct([[key] for key in keys], record.values).values()
                )
            output.write_object(record.values | dict(zip(keys, fields.values(), strict=True)))
        else:
            cells = answer_columns.cells(result)
            own = map(record.values.get, self._columns)
            output.write_cells([*own, *map(cells.get, self._added)])


def survey(table: Table | FolderTable, chosen: Sequence[str]) -> tuple[list[str], int]:
    """Return the columns and the number of rows.

    This also meets any bad byte before a row is written.
    """
    columns = dict.fromkeys(table.header.names if table.header else ())
    count = 0
    missing = list(chosen)
    for record in table:
        count += 1
        missing = [column for column in missing if not record.has(column)]
        columns |= dict.fromkeys(record.values)
        if len(columns) > _MOST_COLUMNS:
            raise InvalidInput(f"{table.label} has more than {_MOST_COLUMNS} columns")
    if not count:
        raise InvalidInput(
            f"{table.label} has no rows"
            + (f" under its header on line {table.header.line}" if table.header else "")
        )
    if missing:
        raise InvalidInput(f"no line of {table.label} has the key {missing[0]!r}")
    return list(columns), count
