"""Puts what a model was taught into the row store, where Review lists it and can change it."""

import time
from collections.abc import Iterator, Mapping

from ollaya.core.levels import option_names
from ollaya.datasets.examples import Example
from ollaya.datasets.own_columns import CHOSEN
from ollaya.datasets.stored_labels import STORED
from ollaya.evaluation import metrics
from ollaya.models.model_store import ModelStore
from ollaya.store.rows.collection import Collection, Doubt, Origin
from ollaya.teaching.adding import EarlierModel, QuestionChange
from ollaya.teaching.fitting.heads import ModelFit
from ollaya.teaching.options import TeachRequest
from ollaya.teaching.training_rows import TrainingRows


def record(
    store: ModelStore,
    request: TeachRequest,
    rows: TrainingRows,
    fit: ModelFit,
    earlier: EarlierModel | None,
    changes: Mapping[str, QuestionChange],
) -> None:
    """Keep the labels that came from files, how far the new model has learnt, and its doubts."""
    model = store.model(store.settings.name(request.name))
    owner = store.rows_owner(model.name)
    stored = request.stored
    opening = (
        store.rows.writing(owner, creates=True)
        if earlier
        else store.rows.starting_anew(owner, stored.project if stored else None)
    )
    with opening as collection:
        if stored:
            through = stored.through
        else:
            _keep_labels(collection, request, rows)
            through = collection.learnt_through(earlier.model.digest) if earlier else 0
        collection.note_learnt(model.digest, through)
        collection.set_doubts(_doubts(fit, changes), keeps_still_wrong=bool(earlier))


def _keep_labels(collection: Collection, request: TeachRequest, rows: TrainingRows) -> None:
    origin = Origin.ADD if request.add else Origin.FILE
    # A correction on the page stands against a file that has not changed since.
    times = [path.stat().st_mtime for path in request.paths if path != request.pool_file]
    at = None if request.add else min(time.time(), max(times, default=time.time()))
    options = {question.id: list(question.options) for question in rows.questions}
    for example in rows.labelled:
        # A photo is not copied, and so only takes the place of an earlier label.
        key = example.key
        row = collection.find(key) if example.photo else collection.add_row(key, example.state)
        if row is not None:
            collection.note_pick(row, CHOSEN if example.is_chosen else "")
            for question, label in example.labels.items():
                giver = Origin.TEACHER if request.settings.teacher else origin
                collection.set_label(row, question, options[question][label], giver, at=at)


def _doubts(fit: ModelFit, changes: Mapping[str, QuestionChange]) -> Iterator[tuple[str, Doubt]]:
    keys = {row.id: text.key for text in fit.features.texts for row in text.rows}

    def key_of(example: Example) -> str:
        return example.where if example.id.source == STORED else keys[example.id]

    for result in fit.results:
        question = result.question
        values = dict(zip(option_names(question), question.options, strict=True))
        examples = {outcome.example.where: outcome.example for outcome in result.outcomes}
        for mistake in changes[question.id].still_wrong if changes else ():
            if example := examples.get(mistake.row):
                yield key_of(example), Doubt(question.id, values[mistake.answer], 1.0, True)
        for outcome in metrics.doubtful(result.outcomes):
            answer = list(question.options)[outcome.answer]
            yield key_of(outcome.example), Doubt(question.id, answer, max(outcome.probabilities))
