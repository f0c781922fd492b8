"""`ollaya.teach` and `ollaya.evaluate`: the commands `teach` and `eval`, on rows in memory."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import attrs
from attrs import frozen

from ollaya.api.arguments import (
    Names,
    Rows,
    as_member,
    as_names,
    as_questions,
    as_source,
    as_sources,
    worded_for_python,
)
from ollaya.api.model import Folder, Questions, open_store
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.requests import share
from ollaya.datasets.dataset import Dataset
from ollaya.datasets.selection import Selection
from ollaya.evaluation.evaluate import evaluate as evaluate_models
from ollaya.evaluation.figures import DoubtfulLabel, Quality
from ollaya.evaluation.outcomes import EvalOptions
from ollaya.pipeline.local import find_or_pull
from ollaya.store.progress import OnCount, Progress
from ollaya.teaching.options import TeachRequest
from ollaya.teaching.settings import TeachSettings
from ollaya.teaching.teach import teach as teach_model
from ollaya.util.advice import Interface, Message, worded
from ollaya.util.errors import InvalidInput
from ollaya.util.validation import checked_field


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
    # Each has the `row`, its `text` and `label`, and the model's `answer` with its `probability`.
    doubtful_labels: list[dict[str, Any]]

    @classmethod
    def _of(cls, quality: Quality, doubtful_labels: Sequence[DoubtfulLabel]) -> Self:
        return cls(
            rows=quality.rows,
            accuracy=quality.accuracy,
            calibration_error=quality.calibration_error,
            answered=quality.answered,
            answered_accuracy=quality.answered_accuracy,
            classes={name: attrs.asdict(each) for name, each in quality.classes.items()},
            doubtful_labels=list(map(attrs.asdict, doubtful_labels)),
        )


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
    progress: OnCount | None = None,
    text: Literal["raw", "plain", "clean"] | None = None,
    unlabelled: Rows | None = None,
    add: bool = False,
) -> Report:
    """Make the model `name` from rows, pulling what it needs. Raises `OllayaError`."""
    store = open_store(name, models)
    _check_precision(precision)
    request = TeachRequest(
        name=name,
        settings=TeachSettings(
            columns=as_names(column),
            labels=as_names(label),
            encoder=encoder,
            base=base,
            precision=precision,
            seed=seed,
            text=as_member(TextMode, "text", text),
            teacher=teacher,
        ),
        add=add,
        labelled=[] if rows is None else as_sources(rows),
        unlabelled=None if unlabelled is None else as_source(unlabelled),
        questions=as_questions(store, questions, preset),
    )
    notes: list[Message] = []
    with worded_for_python():
        summary = teach_model(store, request, Progress(on_count=progress), notes.extend)
    return Report(
        model=summary.model,
        rows=summary.rows,
        questions={
            key: Figures._of(each.quality, each.doubtful_labels)
            for key, each in summary.questions.items()
        },
        warnings=[worded(each, Interface.PYTHON) for each in (*notes, *summary.warnings)],
        details=summary.to_json(Interface.PYTHON),
    )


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
    progress: OnCount | None = None,
    text: Literal["raw", "plain", "clean"] | None = None,
) -> Report:
    """Measure the model `name` on labelled rows, pulling it if need be. Raises `OllayaError`."""
    store = open_store(name, models)
    _check_precision(precision)
    options = EvalOptions(
        overflow=as_member(Overflow, "overflow", overflow),
        min_confidence=checked_field("min_confidence", share, min_confidence),
        text=as_member(TextMode, "text", text),
    )
    reporting = Progress(on_count=progress)
    with worded_for_python():
        found = [find_or_pull(store, each, reporting) for each in (name, against) if each]
        asked = as_questions(store, questions, preset)
        selection = Selection.of(as_names(column), as_names(label), asked, found[0])
        dataset = Dataset.of(as_sources(rows), selection)
        assessment = evaluate_models(
            store,
            found,
            dataset,
            options,
            precision=precision,
            out_of_scope=out_of_scope,
            progress=reporting,
        )
    messages = [*dataset.notes, *dataset.warnings, *assessment.warnings]
    return Report(
        model=assessment.figures.model,
        rows=assessment.rows,
        questions={
            key: Figures._of(each.quality, each.doubtful_labels)
            for key, each in assessment.figures.questions.items()
        },
        warnings=[worded(each, Interface.PYTHON) for each in messages],
        details=assessment.to_json(),
    )


def _check_precision(precision: float | None) -> None:
    if precision is not None and not 0 < precision <= 1:
        raise InvalidInput("precision is a share above 0 and at most 1, such as 0.95")
