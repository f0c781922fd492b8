"""Gives a choice the labels that rows have beyond its own."""

import re
from collections.abc import Sequence

from ollaya.core.questions import Question, Questions
from ollaya.datasets.label_columns import LabelColumn, commonest_spellings
from ollaya.util.advice import Message
from ollaya.util.validation import validate

_SEVERAL_LABELS = re.compile(r"[;|]|\w#\w")


def with_labels(question: Question, labels: Sequence[str]) -> Question:
    """Return a choice that also has these labels, after its own."""
    criteria = dict(question.options) | dict.fromkeys(labels)
    source = question.source | {"criteria": criteria if any(criteria.values()) else list(criteria)}
    return validate({question.id: source}, Questions)[0]


def with_new_labels(question: Question, written: Sequence[str], notes: list[Message]) -> Question:
    """Return a choice that also has these labels, each in its commonest spelling, and note them."""
    if question.type != "choice" or not written:
        return question
    labels = sorted(commonest_spellings(written).values())
    # A model that was taught mixes as classes takes more of them.
    if not any(map(_SEVERAL_LABELS.search, question.options)):
        names = commonest_spellings([*question.options, *filter(_SEVERAL_LABELS.search, labels)])
        LabelColumn(question.id).require_one_label_a_cell(names)
    notes.append(f"{question.id} has new labels: {', '.join(labels)[:300]}")
    return with_labels(question, labels)
