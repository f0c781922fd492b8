"""`--teacher`: another model's answers stand in for the labels."""

from attrs import evolve

from ollaya.evaluation.outcomes import ask_stored
from ollaya.models.model_store import ModelStore
from ollaya.pipeline.local import find_or_pull
from ollaya.store.progress import Progress
from ollaya.teaching.training_rows import TrainingRows
from ollaya.util.errors import InvalidInput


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
