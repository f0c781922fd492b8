"""Turns the loose arguments of `teach`, `evaluate` and `label` into typed values."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from ollaya.api import model
from ollaya.core.questions import Questions
from ollaya.core.requests import member_of
from ollaya.datasets.rows import RowFile, RowsInMemory, RowSource
from ollaya.datasets.selection import checked_questions
from ollaya.models.model_store import ModelStore
from ollaya.util.advice import Interface
from ollaya.util.errors import OllayaError
from ollaya.util.validation import checked_field

Member = TypeVar("Member", bound=StrEnum)

# A pandas data frame will do too, and so will the path of a table or of a folder of photos.
Rows = Iterable[Mapping[str, Any]] | Any
Names = str | Sequence[str]


def as_names(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def as_source(rows: Rows) -> RowSource:
    return RowFile(Path(rows)) if isinstance(rows, str | os.PathLike) else RowsInMemory(rows)


def as_sources(rows: Rows) -> list[RowSource]:
    """Return the rows as one source, or a list of paths as one each."""
    is_paths = isinstance(rows, list) and rows and isinstance(rows[0], Path)
    return list(map(as_source, rows)) if is_paths else [as_source(rows)]


def as_questions(
    store: ModelStore, questions: model.Questions | None, preset: str | None
) -> Questions | None:
    return checked_questions(store, model.as_json({"questions": questions})["questions"], preset)


def as_member(kind: type[Member], name: str, given: object) -> Member | None:
    return checked_field(name, member_of(kind), given)


@contextmanager
def worded_for_python() -> Iterator[None]:
    """Have an error's remedy name arguments, and not flags."""
    try:
        yield
    except OllayaError as error:
        error.word_for(Interface.PYTHON)
        raise
