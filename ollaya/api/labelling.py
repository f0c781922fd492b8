"""`ollaya.label`: the loop of the command, for a program."""

from functools import partial
from pathlib import Path
from typing import Literal

from ollaya.api.learning import Names, Rows, as_names, as_source, find_model, quietly
from ollaya.api.model import Folder, Questions, as_json, open_store
from ollaya.core.requests import parse_decide
from ollaya.evaluation.outcomes import OnProgress
from ollaya.labeller.learner import Estimate
from ollaya.labeller.opening import Task, open_task
from ollaya.labeller.session import Labelling, RowToLabel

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
    progress: OnProgress | None = None,
    text: Literal["raw", "plain", "clean"] | None = None,
) -> Labelling:
    """Start or go on labelling rows into the CSV file `labels`. Raises `OllayaError`."""
    store = open_store(encoder or "any", models)
    task = Task(
        source=as_source(rows),
        labels=Path(labels),
        columns=as_names(column),
        questions=as_json({"questions": questions})["questions"],
        preset=preset,
        encoder=encoder,
        text=parse_decide({"model": "any", "text": text}).text,
        seed=seed,
    )
    return Labelling(open_task(store, task, partial(find_model, store), progress or quietly))
