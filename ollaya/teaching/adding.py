"""`teach --add`: the model that rows are added to, and what adding them changed."""

import statistics
from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from attrs import evolve, frozen

from ollaya.core.questions import Questions
from ollaya.datasets.examples import Example
from ollaya.evaluation.outcomes import Outcome, ask_stored
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.store.store import damaged
from ollaya.teaching import rows_layer
from ollaya.teaching.features import KnownReadings
from ollaya.teaching.fitting.heads import ModelFit, QuestionResult
from ollaya.teaching.settings import TeachSettings
from ollaya.teaching.texts import Text
from ollaya.util.errors import InvalidInput


@frozen
class EarlierModel:
    """A taught model, with what it kept of its rows."""

    model: StoredModel
    texts: Sequence[Text]
    readings: KnownReadings
    settings: TeachSettings
    # By question id: the keys of the texts that were right when held out.
    was_right: dict[str, list[str]]

    @classmethod
    def of(cls, store: ModelStore, name: str) -> Self:
        model = store.model(store.settings.name(name))
        if model.config.family != "taught":
            raise InvalidInput(
                f"{model.name} is not a taught model; teach a new name without --add"
            )
        if not (layer := model.manifest.first(Kind.ROWS)):
            raise InvalidInput(
                f"{model.name} is from an earlier release, which did not keep its rows. Teach it "
                "once more from the file that it was made from and the new one, as in "
                f"`ollaya teach {name} FIRST.csv NEW.csv`, and --add will work from then on"
            )
        data = store.verified_path(model.name, layer).read_bytes()
        try:
            kept = rows_layer.unpack(data, model.taught_questions, bool(model.max_images))
        except ValueError as error:
            raise damaged(model.name, f"its rows cannot be read: {error}") from None
        return cls(model, kept.texts, kept.readings, kept.settings, kept.was_right)

    @property
    def questions(self) -> Questions:
        return self.model.taught_questions

    def readings_without(self, keys: Collection[str]) -> KnownReadings:
        """Return the kept readings of all texts but these, which come again and are read afresh."""
        return {
            name: {key: reading for key, reading in by_key.items() if key not in keys}
            for name, by_key in self.readings.items()
        }


class ChangedLabel(NamedTuple):
    """A new row's label, which replaced another for the same text."""

    row: str
    question: str
    before: str
    after: str


@frozen
class AccuracyChange:
    """The held-out accuracy on the same rows, before and after."""

    rows: int
    before: float
    after: float


@frozen
class Mistake:
    """A row that the model gets wrong."""

    row: str
    label: str
    answer: str


@frozen
class QuestionChange:
    """What the added rows did for one question."""

    # None where there are no such rows.
    earlier_rows: AccuracyChange | None
    new_rows: AccuracyChange | None
    # How many new rows the earlier model had wrong, and those of them that still are.
    corrected: int
    still_wrong: list[Mistake]


def _answers_to_new_rows(
    store: ModelStore, model: StoredModel, texts: Sequence[Text], progress: Progress
) -> list[Outcome]:
    """Return a taught model's own answers to the labelled questions of the added rows."""

    def with_labelled_questions(row: Example) -> Example:
        asked = tuple(question for question in model.taught_questions if question.id in row.labels)
        return evolve(row, questions=Questions(asked))

    rows = (row for text in texts for row in text.rows)
    new = [row for row in rows if row.labels and row.id.source != rows_layer.EARLIER]
    return ask_stored(
        store, model.without_fallback(), list(map(with_labelled_questions, new)), progress
    )


def compare_with_earlier(
    store: ModelStore, earlier: EarlierModel, fit: ModelFit, progress: Progress
) -> dict[str, QuestionChange]:
    """Return what changed, by question id, once the new model has taken the earlier one's name."""
    # The earlier model's layers are still in the store, under the name's `previous`.
    before = _answers_to_new_rows(store, earlier.model, fit.features.texts, progress)
    after = _answers_to_new_rows(
        store, store.model(earlier.model.name), fit.features.texts, progress
    )
    return {
        result.question.id: _change(earlier, fit.features.texts, result, before, after)
        for result in fit.results
    }


def _change(
    earlier: EarlierModel,
    texts: Sequence[Text],
    result: QuestionResult,
    before: Sequence[Outcome],
    after: Sequence[Outcome],
) -> QuestionChange:
    question = result.question
    keys = {row.id: text.key for text in texts for row in text.rows}
    old_rows = [o for o in result.outcomes if o.example.id.source == rows_layer.EARLIER]
    if question.id not in earlier.was_right:
        old_rows = []
    right_keys = set(earlier.was_right.get(question.id, ()))
    # The earlier model would be too good on a text that it had learnt.
    learnt = {text.key for text in earlier.texts if text.labels(question)}
    new_rows = [o for o in result.outcomes if keys[o.example.id] not in learnt]
    was_right = {o.example.id: o.is_right for o in before if o.question.id == question.id}
    corrected = [o for o in after if o.question.id == question.id and not was_right[o.example.id]]
    return QuestionChange(
        earlier_rows=_accuracies([keys[o.example.id] in right_keys for o in old_rows], old_rows),
        new_rows=_accuracies([was_right[o.example.id] for o in new_rows], new_rows),
        corrected=len(corrected),
        still_wrong=[
            Mistake(o.example.where, o.name(o.label), o.name(o.answer))
            for o in corrected
            if not o.is_right
        ],
    )


def _accuracies(before: Sequence[bool], after: Sequence[Outcome]) -> AccuracyChange | None:
    if not after:
        return None
    now = statistics.fmean(outcome.is_right for outcome in after)
    return AccuracyChange(len(after), statistics.fmean(before), now)
