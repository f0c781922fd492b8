"""A project while it is being labelled: the loop of `ollaya label`, an order at a time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from attrs import asdict

from ollaya.core.questions import Questions
from ollaya.datasets.rows import RowFile
from ollaya.evaluation.outcomes import option_names
from ollaya.labeller.learner import Estimate
from ollaya.labeller.opening import Task, open_task
from ollaya.labeller.session import Labelling, RowToLabel
from ollaya.store.projects import Project, ProjectFolder
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate
from ollaya.worker import orders
from ollaya.worker.context import Context, for_the_page

# Past this many points, every second one of a question's history goes.
_MOST_POINTS = 200


class _Change(NamedTuple):
    row: RowToLabel
    # None for a skip.
    question: str | None


def task_of(project: Project, folder: ProjectFolder) -> Task:
    return Task(
        source=RowFile(folder.rows, project.name),
        labels=RowFile(folder.labels, folder.labels.name),
        columns=project.text_columns,
        questions=validate(project.questions, Questions),
        encoder=project.encoder,
        text=project.text,
        reads_photos=False,
    )


class OpenProject:
    """One project's labelling. Estimates take several fits, so another thread makes them."""

    def __init__(self, context: Context, project_id: str) -> None:
        project, self._folder = context.enter(project_id)
        opened = open_task(context.store, task_of(project, self._folder), context.progress)
        self._labelling = Labelling(opened)
        self._notes = for_the_page(opened.notes)
        self._handed_out: dict[str, RowToLabel] = {}
        self._changes: list[_Change] = []
        self._history = self._folder.read_progress()["history"]
        self._estimates: JsonObject = {}
        self._background = ThreadPoolExecutor(1)
        self._start_measuring()

    def carry_out(self, order: orders.LabellingOrder) -> JsonObject:
        match order:
            case orders.Next(count):
                rows = self._labelling.next(count)
                self._handed_out |= {row.id: row for row in rows}
                return {"rows": list(map(_row_json, rows)), "notes": self._notes} | self._status()
            case orders.SetLabel(row_id, question, label, is_new):
                row = self._row(row_id)
                if is_new:
                    self._labelling.add_label(question, label)
                self._labelling.answer(row, question, label)
                self._changes.append(_Change(row, question))
            case orders.Skip(row_id):
                self._labelling.skip(row := self._row(row_id))
                self._changes.append(_Change(row, None))
            case orders.Undo():
                return self._undo()
            case orders.GetEstimates():
                if is_current := self._measuring.done():
                    self._measuring.result()
                return {"questions": self._estimates, "current": is_current}
        self._start_measuring()
        return self._status()

    def _row(self, row_id: str) -> RowToLabel:
        # An earlier process may have handed it out.
        return self._handed_out.get(row_id) or self._labelling.row(row_id)

    def _undo(self) -> JsonObject:
        if not self._labelling.undo():
            return {"undone": None} | self._status()
        row, question = self._changes.pop()
        self._start_measuring()
        undone = {"row": _row_json(self._labelling.row(row.id)), "question": question}
        return {"undone": undone} | self._status()

    def _status(self) -> JsonObject:
        questions = self._labelling.questions
        return {
            "labelled": self._labelling.labelled_rows,
            "can_undo": bool(self._changes),
            "questions": {key: question.source for key, question in questions.items()},
            "labels": {key: option_names(question) for key, question in questions.items()},
        }

    def _start_measuring(self) -> None:
        self._latest = self._labelling.estimating()
        labelled = self._labelling.labelled_rows
        self._measuring = self._background.submit(self._measure, self._latest, labelled)

    def _measure(self, work: Callable[[], dict[str, Estimate]], labelled: int) -> None:
        if work is not self._latest:
            return
        estimates = work()
        self._history = {
            key: _with_point(self._history.get(key, []), each) for key, each in estimates.items()
        }
        self._estimates = {
            key: asdict(each) | {"history": self._history[key]} for key, each in estimates.items()
        }
        self._folder.write_progress({"labelled": labelled, "history": self._history})


def _row_json(row: RowToLabel) -> JsonObject:
    return {"id": row.id, "state": row.state, "guesses": row.guesses}


def _with_point(history: list[JsonObject], latest: Estimate) -> list[JsonObject]:
    """Return the history with the latest estimate, and without any that an undo took back."""
    points = [point for point in history if point["labels"] < latest.labels]
    if len(points) >= _MOST_POINTS:
        points = points[::2]
    if latest.interval:
        points.append(
            {"labels": latest.labels, "accuracy": latest.accuracy, "interval": latest.interval}
        )
    return points
