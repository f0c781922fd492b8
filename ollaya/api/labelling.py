"""`ollaya.label`: the loop of the command, for a program."""

from pathlib import Path
from typing import Literal

from ollaya.api.arguments import (
    Names,
    Rows,
    as_member,
    as_names,
    as_questions,
    as_source,
    worded_for_python,
)
from ollaya.api.model import Folder, Questions, open_store
from ollaya.core.modes import TextMode
from ollaya.datasets.rows import RowFile
from ollaya.labeller.learner import Estimate
from ollaya.labeller.opening import Task, open_task
from ollaya.labeller.picker import RowToLabel
from ollaya.labeller.session import Labelling
from ollaya.store.progress import OnCount, Progress

__all__ = ["Estimate", "Labelling", "RowToLabel", "label"]


def label(
    rows: Rows,
    labels: Folder,
    *,
    column: Names = (),
    questions: Questions | None = None,
    preset: str | None = None,
    encoder: str | None = None,
    seed: int = 1,
    models: Folder | None = None,
    progress: OnCount | None = None,
    text: Literal["raw", "plain", "clean"] | None = None,
) -> Labelling:
    """Start or go on labelling rows into the CSV file `labels`. Raises `OllayaError`."""
    store = open_store(encoder or "any", models)
    task = Task(
        source=as_source(rows),
        labels=RowFile(Path(labels)),
        columns=as_names(column),
        questions=as_questions(store, questions, preset),
        encoder=encoder,
        text=as_member(TextMode, "text", text),
        seed=seed,
    )
    with worded_for_python():
        return Labelling(open_task(store, task, Progress(on_count=progress)))
