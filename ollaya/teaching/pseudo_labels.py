"""Pseudo-labels: a teacher's for every row, or a starter's where labels are too few."""

from collections.abc import Sequence

from attrs import evolve

from ollaya.core.questions import Question, Questions
from ollaya.evaluation.outcomes import ask_stored
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.local import find_or_pull
from ollaya.store.progress import Progress
from ollaya.teaching.features import Features, Reader
from ollaya.teaching.fitting.question import FEWEST_ROWS
from ollaya.teaching.settings import TeachSettings
from ollaya.teaching.texts import Text
from ollaya.teaching.training_rows import TrainingRows, require_enough
from ollaya.util.errors import InvalidInput

_ROWS_FOR_THE_STARTER = 200


def with_teachers_labels(
    store: ModelStore, name: str, rows: TrainingRows, progress: Progress, *, keeps_questions: bool
) -> TrainingRows:
    """Return the rows with the teacher's answers as their only labels.

    A question that it cannot answer is left out, unless the model `keeps_questions`.
    """
    teacher = find_or_pull(store, name, progress)
    labelled = {row.id: evolve(row, labels={}, is_chosen=False) for row in rows.labelled}
    for outcome in ask_stored(store, teacher, rows.labelled, progress):
        if outcome.abstain != "unanswerable":
            labelled[outcome.example.id].labels[outcome.question.id] = outcome.answer
    answered = {key for row in labelled.values() for key in row.labels}
    left_out = ", ".join(q.id for q in rows.questions if q.id not in answered)
    if not answered:
        raise InvalidInput(f"{teacher.name} cannot answer {left_out}; `ollaya run` says why")
    warnings = (
        [f"{teacher.name} cannot answer {left_out}, so that is not taught"] if left_out else []
    )
    return evolve(
        rows,
        questions=[q for q in rows.questions if keeps_questions or q.id in answered],
        labelled=[row for row in labelled.values() if row.labels],
        warnings=[*rows.warnings, *warnings],
    )


def with_pseudo_labels(
    store: ModelStore,
    features: Features,
    questions: Sequence[Question],
    readers: Sequence[Reader],
    settings: TeachSettings,
    progress: Progress,
) -> Features:
    """Return the features with a starter's answers for any question that has too few labels.

    A choice starts from its options' names instead. Only the other questions pull the starter.
    Raise for a question with too few labels where there are no unlabelled texts to start from.
    """
    texts = list(features.texts)
    warnings = list(features.warnings)
    may_start_unlabelled = any(text.is_unlabelled for text in texts) and not (
        texts[0].is_photo or settings.precision
    )
    for question in questions:
        if sum(bool(text.labels(question)) for text in texts) >= FEWEST_ROWS:
            texts = [_without_pseudo_label(text, question) for text in texts]
        elif not may_start_unlabelled:
            require_enough([(text.key, row) for text in texts for row in text.rows], [question])
        elif _has_nothing_to_start_from(texts, question):
            is_english = readers[0].model.config.languages == ["en"]
            starter = find_or_pull(store, "duo:en" if is_english else "duo:multilingual", progress)
            sample = [text for text in texts if text.is_unlabelled][:_ROWS_FOR_THE_STARTER]
            answered = _answered_by(store, starter, question, sample, progress)
            texts = [answered.get(text, text) for text in texts]
            warnings.append(
                f"{question.id} starts from {len(sample)} rows model-labelled by {starter.name}"
            )
    return evolve(features, texts=texts, warnings=warnings)


def _has_nothing_to_start_from(texts: Sequence[Text], question: Question) -> bool:
    named_options = sum(question.id in text.name_of for text in texts)
    has_pseudo_labels = any(question.id in text.pseudo_labels for text in texts)
    return named_options < len(question.options) and not has_pseudo_labels


def _without_pseudo_label(text: Text, question: Question) -> Text:
    if question.id not in text.pseudo_labels:
        return text
    others = {key: label for key, label in text.pseudo_labels.items() if key != question.id}
    return evolve(text, pseudo_labels=others)


def _answered_by(
    store: ModelStore,
    starter: StoredModel,
    question: Question,
    sample: Sequence[Text],
    progress: Progress,
) -> dict[Text, Text]:
    """Return each text that the starter answers, and the same text with that pseudo-label."""
    asked = [evolve(text.rows[0], questions=Questions((question,))) for text in sample]
    answered = {
        text: evolve(text, pseudo_labels={**text.pseudo_labels, question.id: outcome.answer})
        for text, outcome in zip(sample, ask_stored(store, starter, asked, progress), strict=True)
        if outcome.abstain != "unanswerable"
    }
    if not answered:
        raise InvalidInput(f"{starter.name} cannot answer {question.id}, so it needs labels")
    return answered
