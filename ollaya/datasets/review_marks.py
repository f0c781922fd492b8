"""The marks with which annotation tools say that a row's label was turned down."""

from collections.abc import Collection
from typing import Any

from ollaya.tables.names import fold
from ollaya.tables.records import Record

# By field: Prodigy's verdicts, Label Studio's two flags, and Argilla's status.
_REJECTIONS = {
    "answer": ("reject", "ignore"),
    "was_cancelled": ("true",),
    "skipped": ("true",),
    "status": ("discarded",),
}
# A table of users' own may well have the other columns, with another meaning.
_IN_A_TABLE = ("answer", "was_cancelled")


def accepted(record: Record, labels: Collection[str]) -> Record | None:
    """Return the row without its cancelled annotations, or None if all its labels were turned down.

    A field that is among the `labels` is a label, and no mark.
    """
    fields = _IN_A_TABLE if record.is_cells else _REJECTIONS
    if _is_rejected(record.values, set(fields) - set(map(fold, labels))):
        return None
    roots = {fold(label).partition(".")[0] for label in labels}
    values = dict(record.values)
    for key, value in record.values.items():
        if fold(key) in roots and isinstance(value, list) and value:
            values[key] = [item for item in value if not _is_rejected(item, _REJECTIONS)]
            if not values[key]:
                return None
    return record._replace(values=values)


def _is_rejected(item: Any, fields: Collection[str]) -> bool:
    return isinstance(item, dict) and any(
        fold(key) in fields and fold(str(value)) in _REJECTIONS[fold(key)]
        for key, value in item.items()
    )
