"""`ollaya.teach` and `ollaya.evaluate`: the commands `teach` and `eval`, on rows in memory."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

import attrs
from attrs import frozen

from ollaya.api.model import Folder, Questions, as_json, open_store
from ollaya.core.requests import NamedModel, parse_decide
from ollaya.datasets.dataset import Dataset, Selection
from ollaya.evaluation import evaluate as evaluating
from ollaya.evaluation.outcomes import EvalOptions, OnProgress
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import find_or_pull
from ollaya.store.progress import Progress
from ollaya.teaching import teach as teaching
from ollaya.teaching.options import Lesson
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate

# A pandas data frame will do too, and so will the path of a table or of a folder of photos.
Rows = Iterable[Mapping[str, Any]] | Any
Names = str | Sequence[str]


@frozen(kw_only=True)
class Figures:
    """How well one question is answered. After a `teacher`, accuracy is agreement with it."""

    rows: int
    accuracy: float
    calibration_error: float
    # The share of the rows on which the model does not abstain, and its accuracy there.
    answered: float
    answered_accuracy: float | None
    # By label: its `rows`, `recall` and `precision`.
    classes: dict[str, dict[str, Any]]
    # Each has the `row`, its `label`, and the model's `answer` with its `probability`.
    doubtful_labels: list[dict[str, Any]]


@frozen(kw_only=True)
class Report:
    """What `teach` or `evaluate` found."""

    model: str
    rows: int
    questions: dict[str, Figures]
    # Also says what was skipped.
    warnings: list[str]
    # All that the command prints with `--format json`.
    details: dict[str, Any] = attrs.field(repr=False)

    @classmethod
    def _of(cls, result: JsonObject, notes: Sequence[str]) -> Self:
        def figures(given: JsonObject) -> Figures:
            renamed = {key.replace("agreement", "accuracy"): given[key] for key in given}
            return Figures(**{name: renamed[name] for name in attrs.fields_dict(Figures)})

        return cls(
            model=result["model"],
            rows=result["rows"],
            questions={key: figures(given) for key, given in result["questions"].items()},
            warnings=[*notes, *result["warnings"]],
            details=result,
        )


def teach(
    name: str,
    rows: Rows | None = None,
    *,
    column: Names = (),
    label: Names = (),
    questions: Questions | None = None,
    preset: str | None = None,
    precision: float | None = None,
    encoder: str | None = None,
    base: str | None = None,
    teacher: str | None = None,
    seed: int | None = None,
    models: Folder | None = None,
    progress: OnProgress | None = None,
    text: Literal["raw", "plain", "clean"] | None = None,
    unlabelled: Rows | None = None,
    add: bool = False,
) -> Report:
    """Make the model `name` from rows, pulling what it needs. Raises `OllayaError`."""
    store = open_store(name, models)
    _check_precision(precision)
    lesson = Lesson(
        name=name,
        data=_as_data(rows),
        unlabelled=as_source(unlabelled),
        add=add,
        columns=as_names(column),
        labels=as_names(label),
        questions=as_json({"questions": questions})["questions"],
        preset=preset,
        encoder=encoder,
        base=base,
        teacher=teacher,
        precision=precision,
        seed=seed,
        text=parse_decide({"model": "any", "text": text}).text,
    )
    notes: list[str] = []
    taught = teaching.teach(
        store, lesson, partial(find_model, store), progress or quietly, notes.extend
    )
    return Report._of(taught.to_json(), notes)


def evaluate(
    name: str,
    rows: Rows,
    *,
    column: Names = (),
    label: Names = (),
    questions: Questions | None = None,
    preset: str | None = None,
    precision: float = 0.95,
    min_confidence: float | None = None,
    overflow: Literal["cut", "keep_end", "windows", "select"] | None = None,
    out_of_scope: bool = False,
    against: str | None = None,
    models: Folder | None = None,
    progress: OnProgress | None = None,
    text: Literal["raw", "plain", "clean"] | None = None,
) -> Report:
    """Measure the model `name` on labelled rows, pulling it if need be. Raises `OllayaError`."""
    store = open_store(name, models)
    _check_precision(precision)
    request = parse_decide(
        {"model": name, "overflow": overflow, "text": text, "min_confidence": min_confidence}
    )
    found = [find_model(store, each) for each in (name, against) if each]
    dataset = _dataset(store, rows, column, label, questions, preset, found[0])
    assessment = evaluating.evaluate(
        store,
        found,
        dataset,
        EvalOptions(request.overflow, request.min_confidence, request.text),
        precision=precision,
        out_of_scope=out_of_scope,
        on_progress=progress or quietly,
    )
    return Report._of(assessment.to_json(), [*dataset.notes, *dataset.warnings])


def find_model(store: ModelStore, name: str) -> StoredModel:
    return find_or_pull(store, validate({"model": name}, NamedModel).model, Progress())


def as_names(names: Names) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def as_source(rows: Rows) -> Any:
    return Path(rows) if isinstance(rows, str | os.PathLike) else rows


def quietly(what: str, done: int, total: int) -> None:
    """Show no progress."""


def _dataset(
    store: ModelStore,
    rows: Rows,
    column: Names,
    label: Names,
    questions: Questions | None,
    preset: str | None,
    model: StoredModel | None,
) -> Dataset:
    asked = as_json({"questions": questions})["questions"]
    selection = Selection.of(store, as_names(column), as_names(label), asked, preset, model)
    return Dataset.of(_as_data(rows), selection, None)


def _as_data(rows: Rows) -> Any:
    """Return a path as a list of one, and rows in memory as they are."""
    source = as_source(rows)
    return [source] if isinstance(source, Path) else source


def _check_precision(precision: float | None) -> None:
    if precision is not None and not 0 < precision <= 1:
        raise InvalidInput("precision is a share above 0 and at most 1, such as 0.95")
