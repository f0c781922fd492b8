"""What programs have, as JSON would hold it."""

import dataclasses
import datetime
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

import attrs

from ollaya.util.errors import InvalidInput


def plain(value: Any) -> Any:
    """Return the value as JSON would hold it, with None for a missing one.

    Raise TypeError if it has no such form.
    """
    if type(value) in (str, int, bool) or value is None:
        return value
    if isinstance(value, Enum):
        return value.value if isinstance(value, int | float) else enum_label(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {_key(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta | Decimal | PurePath | UUID):
        return str(value)
    return plain(_unpacked(value))


def enum_label(member: Enum) -> str:
    """Return its value if that is text, and else its name."""
    return member.value if isinstance(member.value, str) else member.name


def rows_of(given: Any) -> Iterable[Any]:
    """Return the rows of an iterable, or a data frame's rows as mappings."""
    if isinstance(given, str | bytes | Mapping):
        raise InvalidInput(f"expected many rows, and got one {type(given).__name__}")
    if not (hasattr(given, "columns") and hasattr(given, "itertuples")):
        return (row for row in given)
    return (dict(zip(given.columns, row, strict=True)) for row in given.itertuples(index=False))


def _key(key: Any) -> Any:
    return enum_label(key) if isinstance(key, Enum) and not isinstance(key, int) else plain(key)


def _unpacked(value: Any) -> Any:
    if isinstance(value, type):
        raise TypeError(f"it holds the class {value.__name__}")
    # Our questions, pydantic's models and a pandas row, in that order.
    for method in "to_question", "model_dump", "to_dict":
        if hasattr(value, method):
            return getattr(value, method)()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if hasattr(value, "tolist"):
        # numpy would give a time of nanoseconds as a bare number.
        return (value.astype(str) if getattr(value, "dtype", None) == "M8[ns]" else value).tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
