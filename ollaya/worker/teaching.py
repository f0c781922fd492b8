"""`ollaya teach` for the server: from a project's labels, or from those that a model lacks."""

from collections.abc import Sequence

from ollaya.core.questions import Question
from ollaya.datasets import stored_labels
from ollaya.datasets.rows import RowFile
from ollaya.store.rows import listing
from ollaya.store.rows.owners import project_of, project_owner
from ollaya.teaching.options import StoredRows, TeachRequest
from ollaya.teaching.settings import TeachSettings
from ollaya.teaching.teach import teach
from ollaya.util.advice import Interface, Message
from ollaya.util.jsontext import JsonObject
from ollaya.worker.context import Context, for_the_page
from ollaya.worker.labelling import named_encoder
from ollaya.worker.orders import AddCorrections, Teach

_CHANGED_IN_PROJECT = (
    "its questions or its answers' names were changed on Label, so it was taught afresh, and "
    "programs that use it now get the new ones"
)


def teach_project(context: Context, order: Teach) -> JsonObject:
    project, folder = context.enter(order.project)
    owner = project_owner(project.id)
    with context.store.rows.reading(owner) as collection:
        questions = list(stored_labels.questions_in(collection).values())
        rows = enumerate(listing.changed_since(collection, 0))
        examples = [stored_labels.example_of(collection, row, n, questions) for n, row in rows]
        through = collection.totals.serial
    labelled = [each for each in examples if each.labels and not each.photo]
    request = TeachRequest(
        name=order.model,
        settings=TeachSettings(
            columns=project.text_columns, encoder=named_encoder(project), text=project.text
        ),
        stored=StoredRows(questions, labelled, through, folder.path, owner),
        unlabelled=RowFile(folder.rows, project.name),
        reads_photos=False,
    )
    return _teach(context, request, [])


def add_corrections(context: Context, order: AddCorrections) -> JsonObject:
    store = context.store
    model = store.model(store.settings.name(order.model))
    taught = model.taught_questions
    with store.rows.reading(store.rows_owner(model.name)) as collection:
        project = project_of(collection)
        questions = list(stored_labels.questions_in(collection, taught).values())
        rows = enumerate(listing.waiting(collection, model.digest, [q.id for q in questions]))
        examples = [stored_labels.example_of(collection, row, n, questions) for n, row in rows]
        through = collection.totals.serial
    if project and not _only_adds_labels(taught, questions):
        # The model's own rows have the labels from before they were renamed.
        anew = teach_project(context, Teach(project, order.model))
        return anew | {"warnings": [_CHANGED_IN_PROJECT, *anew["warnings"]]}
    notes: list[Message] = [
        f"{new.id} has new labels: {', '.join(added)[:300]}"
        for old, new in zip(taught, questions, strict=True)
        if (added := list(new.options)[len(old.options) :])
    ]
    stored = StoredRows(questions, examples, through, store.rows.folder)
    return _teach(context, TeachRequest(name=order.model, add=True, stored=stored), notes)


def _only_adds_labels(taught: Sequence[Question], questions: Sequence[Question]) -> bool:
    """Whether the questions are those that were taught, but for more labels after their own."""
    return len(taught) == len(questions) and all(
        (old.id, old.type, old.instructions) == (new.id, new.type, new.instructions)
        and list(old.options.items()) == list(new.options.items())[: len(old.options)]
        and (new.type == "choice" or len(old.options) == len(new.options))
        for old, new in zip(taught, questions, strict=True)
    )


def _teach(context: Context, request: TeachRequest, notes: list[Message]) -> JsonObject:
    summary = teach(context.store, request, context.progress, notes.extend)
    return summary.to_json(Interface.PAGE) | {"notes": for_the_page(notes)}
