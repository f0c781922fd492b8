"""`teach --add`: a model's earlier rows with new ones, and what the new ones changed."""

import re
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from attrs import evolve

from ollaya.core.questions import Question, Questions
from ollaya.datasets.examples import Example
from ollaya.datasets.label_columns import LabelColumn, commonest_spellings
from ollaya.evaluation.outcomes import OnProgress, Outcome, ask_stored, option_names
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind
from ollaya.store.store import damaged
from ollaya.teaching import rows_layer as kept_rows
from ollaya.teaching.fitting.heads import FittedQuestion
from ollaya.teaching.texts import Text
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate

_SEVERAL = re.compile(r"[;|]|\w#\w")


class Earlier(NamedTuple):
    """A taught model, with what it kept of its rows."""

    model: StoredModel
    questions: Questions
    texts: list[Text]
    # Those of `teach` that it was made with.
    settings: JsonObject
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
        questions = model.taught_questions
        try:
            data = store.verified_path(model.name, layer).read_bytes()
            texts, about = kept_rows.unpack(data, questions, bool(model.max_images))
        except ValueError as error:
            raise damaged(model.name, f"its rows cannot be read: {error}") from None
        return cls(model, questions, texts, about["settings"], about["was_right"])


def with_labels(question: Question, labels: Sequence[str]) -> Question:
    """Return a choice that also has these labels, after its own."""
    criteria = dict(question.options) | dict.fromkeys(labels)
    source = question.source | {"criteria": criteria if any(criteria.values()) else list(criteria)}
    return validate({question.id: source}, Questions)[0]


def with_new_labels(question: Question, outside: Sequence[str], notes: list[str]) -> Question:
    """Return a choice that also has these labels, which rows have beyond its own, and note them."""
    if question.type != "choice" or not outside:
        return question
    labels = sorted(commonest_spellings(outside).values())
    # A model that was taught mixes as classes takes more of them.
    if not any(map(_SEVERAL.search, question.options)):
        LabelColumn(question.id).require_one_label_a_cell(
            commonest_spellings([*question.options, *filter(_SEVERAL.search, labels)])
        )
    notes.append(f"{question.id} has new labels: {', '.join(labels)[:300]}")
    return with_labels(question, labels)


def merged(
    earlier: Sequence[Text], new: Sequence[Text], questions: Sequence[Question]
) -> tuple[list[Text], list[JsonObject]]:
    """Return all the texts, and the labels that changed. The last label for a text wins."""
    by_key, changes = {text.key: text for text in earlier}, list[JsonObject]()
    for text in new:
        rows = by_key[text.key].copies if text.key in by_key else []
        for row in text.copies:
            changes += _changes(rows, row, questions)
            rows = [*(_without(each, row) for each in rows), row]
        text.copies = [row for row in rows if row.labels] or rows[-1:]
        by_key[text.key] = text
    return list(by_key.values()), changes


def _changes(
    rows: Sequence[Example], new: Example, questions: Sequence[Question]
) -> Iterator[JsonObject]:
    for question in (each for each in questions if each.id in new.labels):
        names, label = option_names(question), new.labels[question.id]
        for old in sorted({row.labels.get(question.id, label) for row in rows} - {label}):
            yield {
                "row": new.where,
                "question": question.id,
                "from": names[old],
                "to": names[label],
            }


def _without(row: Example, later: Example) -> Example:
    return evolve(
        row, labels={key: each for key, each in row.labels.items() if key not in later.labels}
    )


def right_keys(texts: Sequence[Text], fitted: Sequence[FittedQuestion]) -> dict[str, list[str]]:
    """Return the keys of the texts that each measured question got right when held out."""
    keys = {row.id: text.key for text in texts for row in text.copies}
    return {
        each.question.id: [keys[o.example.id] for o in each.outcomes if o.is_right]
        for each in fitted
        if each.outcomes
    }


def answers_to(
    store: ModelStore, model: StoredModel, rows: Sequence[Example], on_progress: OnProgress
) -> list[Outcome]:
    """Return a taught model's own answers to the labelled questions of these rows."""
    own = model.taught_questions
    asked = [
        evolve(row, questions=Questions(tuple(q for q in own if q.id in row.labels)))
        for row in rows
    ]
    return ask_stored(store, model.without_fallback(), asked, on_progress)


def comparison(
    earlier: Earlier,
    texts: Sequence[Text],
    fitted: FittedQuestion,
    before: Sequence[Outcome],
    after: Sequence[Outcome],
) -> JsonObject:
    """Return one question's accuracy before and after, on the earlier rows and on the new ones.

    `before` and `after` are the two models' answers to the new rows.
    """
    question = fitted.question.id
    before, after = ([o for o in each if o.question.id == question] for each in (before, after))
    keys = {row.id: text.key for text in texts for row in text.copies}
    old = [o for o in fitted.outcomes if o.example.id.source == kept_rows.EARLIER]
    old = old if question in earlier.was_right else []
    was_right = set(earlier.was_right.get(question, ()))
    # The earlier model would be too good on a text that it had learnt.
    learnt = {text.key for text in earlier.texts if text.labels(fitted.question)}
    new = [o for o in fitted.outcomes if keys[o.example.id] not in learnt]
    first = {o.example.id: o.is_right for o in before}
    corrected = [o for o in after if not first[o.example.id]]
    return {
        "earlier_rows": _both([keys[o.example.id] in was_right for o in old], old),
        "new_rows": _both([first[o.example.id] for o in new], new),
        "corrected": len(corrected),
        "still_wrong": [
            {"row": o.example.where, "label": o.name(o.label), "answer": o.name(o.answer)}
            for o in corrected
            if not o.is_right
        ],
    }


def _both(before: Sequence[bool], after: Sequence[Outcome]) -> JsonObject | None:
    if not after:
        return None
    now = statistics.fmean(outcome.is_right for outcome in after)
    return {"rows": len(after), "before": statistics.fmean(before), "after": now}
