"""Joins the new rows with any earlier ones, into the list of texts that is fitted."""

from collections.abc import Iterator, Sequence

from attrs import Factory, evolve, frozen

from ollaya.core.levels import option_names
from ollaya.core.questions import Question
from ollaya.datasets import pool
from ollaya.datasets.examples import Example
from ollaya.teaching import texts
from ollaya.teaching.adding import ChangedLabel, EarlierModel
from ollaya.teaching.features import KnownReadings
from ollaya.teaching.texts import Text
from ollaya.teaching.training_rows import TrainingRows

# With more labelled texts, unlabelled ones add little, and few would become landmarks.
_MOST_LABELS_TO_SPREAD = 1300


@frozen
class TrainingSet:
    """The texts to fit, in this order: the labelled, the options' names, the unlabelled."""

    texts: Sequence[Text]
    # What the readers made of the earlier model's texts, which have no words to read again.
    known: KnownReadings = Factory(dict)
    changed_labels: Sequence[ChangedLabel] = ()
    warnings: Sequence[str] = ()


def training_set(rows: TrainingRows, earlier: EarlierModel | None) -> TrainingSet:
    found = texts.of_rows(rows.labelled)
    known: KnownReadings = {}
    changes: list[ChangedLabel] = []
    if earlier:
        known = earlier.readings_without({text.key for text in found})
        found, changes = _merged(earlier.texts, found, rows.questions)
    keys = {text.key for text in found}
    found += (text for text in texts.of_rows(rows.unlabelled) if text.key not in keys)
    labelled = [text for text in found if not text.is_unlabelled]
    unlabelled = [text for text in found if text.is_unlabelled][: pool.MOST_TEXTS]
    warnings = []
    if unlabelled and len(labelled) > _MOST_LABELS_TO_SPREAD:
        warnings.append("with so many labels, rows without one add nothing, and were not used")
        unlabelled = []
    names = texts.of_options(() if rows.has_photos else rows.questions)
    return TrainingSet([*labelled, *names, *unlabelled], known, changes, warnings)


def _merged(
    earlier: Sequence[Text], new: Sequence[Text], questions: Sequence[Question]
) -> tuple[list[Text], list[ChangedLabel]]:
    """Return all the texts, and the labels that changed. The last label for a text wins."""
    by_key = {text.key: text for text in earlier}
    changes: list[ChangedLabel] = []
    for text in new:
        rows = by_key[text.key].rows if text.key in by_key else []
        for row in text.rows:
            changes += _changes(rows, row, questions)
            rows = [*(_without_labels_of(row, each) for each in rows), row]
        by_key[text.key] = evolve(text, rows=[row for row in rows if row.labels])
        if not by_key[text.key].rows:
            del by_key[text.key]
    return list(by_key.values()), changes


def _changes(
    rows: Sequence[Example], new: Example, questions: Sequence[Question]
) -> Iterator[ChangedLabel]:
    for question in (each for each in questions if each.id in new.labels):
        names = option_names(question)
        label = new.labels[question.id]
        for old in sorted({row.labels.get(question.id, label) for row in rows} - {label}):
            yield ChangedLabel(new.where, question.id, names[old], names[label])


def _without_labels_of(later: Example, row: Example) -> Example:
    """Return the row without the labels that the later one replaces or withdraws."""
    replaced = {*later.labels, *later.withdrawn}
    labels = {key: label for key, label in row.labels.items() if key not in replaced}
    return evolve(row, labels=labels)
