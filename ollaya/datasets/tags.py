"""`--label COLUMN:multi`: a column whose cells list tags becomes a yes/no column for each tag."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ollaya.core.questions import Question
from ollaya.datasets.label_columns import MULTI, LabelColumn, commonest_spellings
from ollaya.datasets.labels import spelling
from ollaya.datasets.rows import SourceRow
from ollaya.tables import names
from ollaya.util import limits
from ollaya.util.advice import Advice, Message, Remedy
from ollaya.util.errors import InvalidInput
from ollaya.util.phrases import count_of

_BETWEEN = re.compile(r"[;|,\n]|(?<=\w)#(?=\w)")
_LONGEST_LIST = 10_000


def expand(
    source: Iterable[SourceRow],
    columns: Sequence[LabelColumn],
    known: Sequence[Question],
    notes: list[Message],
) -> tuple[list[SourceRow], list[LabelColumn]]:
    """Return the rows and the columns of labels, with each tag in a column of its own.

    Where the questions are `known`, only their tags get one.
    """
    rows = list(source)
    expanded = [column for column in columns if column.type != MULTI]
    for name in (column.name for column in columns if column.type == MULTI):
        listed = [_tags_in(row, name) for row in rows]
        tags = commonest_spellings([tag for own in listed for tag in own])
        taken = {"state", "labels", "questions"} | {
            names.fold(key) for row in rows for key in row.record.values
        }
        ids = {key: f"{name}_{tags[key]}" if key in taken else tags[key] for key in sorted(tags)}
        if known:
            ids = _known_ids(name, ids, known, taken, notes)
        if not 0 < len(ids) <= limits.QUESTIONS:
            cause = (
                f"the column {name} has {count_of(len(ids), 'usable tag')}, and may have 1 to "
                f"{limits.QUESTIONS}"
            )
            raise InvalidInput(Advice(cause, Remedy.CHECK_LABEL_COLUMN, "tags"))
        if untagged := listed.count([]):
            notes.append(
                f"{name} is empty in {count_of(untagged, 'row')}, read as none of the tags"
            )
        rows = [_with_tags(row, name, ids, own) for row, own in zip(rows, listed, strict=True)]
        expanded += (LabelColumn(each, "noul") for each in ids.values())
    return rows, expanded


def _known_ids(
    name: str,
    found: dict[str, str],
    known: Sequence[Question],
    taken: set[str],
    notes: list[Message],
) -> dict[str, str]:
    """Return the ids of the nouls that have no column of their own, by their tags' spellings."""
    nouls = [q.id for q in known if q.type == "noul" and names.fold(q.id) not in taken]
    ids = {spelling(each.removeprefix(f"{name}_")): each for each in nouls}
    if unknown := [tag for key, tag in found.items() if key not in ids]:
        notes.append(f"left out, as no question asks about them: {', '.join(unknown)[:200]}")
    return ids


def _tags_in(row: SourceRow, column: str) -> list[str]:
    cell = row.record.get(column)
    if isinstance(cell, str) and cell.strip().startswith("[") and len(cell) < _LONGEST_LIST:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell.strip())
    items = cell if isinstance(cell, list) else _BETWEEN.split("" if cell is None else str(cell))
    if isinstance(cell, dict) or any(isinstance(item, dict | list) for item in items):
        raise InvalidInput(f"{row.where}: its tags are not text; name them with a dotted path")
    return [tag for item in items if (tag := str(item).strip())]


def _with_tags(row: SourceRow, column: str, ids: dict[str, str], own: list[str]) -> SourceRow:
    values = row.record.values
    present = set(map(spelling, own))
    if keys := names.keys_to(values, column):
        values = names.without(values, keys)
    values = values | {each: str(key in present).lower() for key, each in ids.items()}
    return row._replace(record=row.record._replace(values=values))
