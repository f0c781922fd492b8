"""`ollaya teach` for the server: from a project, or from a review's corrections."""

from collections.abc import Sequence

from ollaya.core.questions import Question, Questions
from ollaya.datasets import labels
from ollaya.datasets.examples import Example
from ollaya.datasets.new_labels import with_new_labels
from ollaya.datasets.own_columns import PICK
from ollaya.datasets.rows import RowId
from ollaya.store.kept_states import KeptState, KeptStates
from ollaya.store.projects import ProjectFolder
from ollaya.tables.reading import Table
from ollaya.teaching.options import Corrections, TeachRequest
from ollaya.teaching.teach import teach
from ollaya.util.advice import Interface, Message
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.worker.context import Context, for_the_page
from ollaya.worker.labelling import task_of
from ollaya.worker.orders import AddCorrections, Teach


def teach_project(context: Context, order: Teach) -> JsonObject:
    project, folder = context.enter(order.project)
    has_labels = folder.labels.exists() and _has_rows(folder)
    request = task_of(project, folder).teach_request(order.model, has_labels=has_labels)
    return _teach(context, request, [])


def add_corrections(context: Context, order: AddCorrections) -> JsonObject:
    name = context.store.settings.name(order.model)
    notes = list[Message]()
    kept = KeptStates(context.store.review_folder(name))
    questions = [
        with_new_labels(question, _new_labels(question, order.states), notes)
        for question in context.store.model(name).taught_questions
    ]
    examples = [
        Example(
            RowId("review", number),
            each.id,
            each.state,
            Questions(tuple(questions)),
            {q.id: _option(q, each.labels[q.id]) for q in questions if q.id in each.labels},
            photo=kept.photo_path(each.id) if each.has_photo else None,
        )
        for number, each in enumerate(order.states)
    ]
    corrections = Corrections(examples, context.store.review_folder(name))
    return _teach(context, TeachRequest(name=order.model, add=True, corrections=corrections), notes)


def _teach(context: Context, request: TeachRequest, notes: list[Message]) -> JsonObject:
    summary = teach(context.store, request, context.progress, notes.extend)
    return summary.to_json(Interface.PAGE) | {"notes": for_the_page(notes)}


def _has_rows(folder: ProjectFolder) -> bool:
    """Whether the file of labels has a row. Undoing every label leaves only its header."""
    return any(True for _ in Table(folder.labels, [PICK]))


def _meaning(question: Question, label: str) -> int:
    """Return the option that a correction names, where a score's levels go by their places."""
    if label in question.options:
        return list(question.options).index(label)
    if question.type != "choice":
        return labels.NOT_AN_OPTION
    return labels.read_column(question, [label], prefers_names=False, may_add_labels=True)[label]


def _new_labels(question: Question, states: Sequence[KeptState]) -> list[str]:
    given = [each.labels[question.id] for each in states if question.id in each.labels]
    return [label for label in given if _meaning(question, label) < 0]


def _option(question: Question, label: str) -> int:
    if (option := _meaning(question, label)) < 0:
        raise InvalidInput(labels.not_an_option(question, label))
    return option
