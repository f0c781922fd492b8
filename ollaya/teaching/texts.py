"""The distinct texts that a model is taught. Rows with the same text count once."""

import re
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from attrs import Factory, frozen

from ollaya.core.questions import Content, Question
from ollaya.datasets.examples import Example
from ollaya.layouts.encoders.embedding import option_texts
from ollaya.layouts.taught.landmarks import Floats
from ollaya.layouts.taught.negation import Polarity, polarity
from ollaya.layouts.taught.numbers import features_of
from ollaya.layouts.taught.spelling import Grams, grams

_VARIABLE = re.compile(r"https?://\S+|[^\s@]{1,64}@\S+|[\w#$€£/:.,-]{0,40}\d[\w/:.,-]*")
_SEARCHED_CHARACTERS = 4000


@frozen(kw_only=True, eq=False)
class Text:
    """One distinct text: that of some rows, or an option's name."""

    # Empty for a text that was taught earlier, unless the model kept it to check for near misses.
    state: Content
    # Hashes of its character n-grams, and of those with its numbers and addresses masked.
    grams: Grams
    template: Grams = Factory(lambda: grams(""))
    # The words that it affirms and denies.
    polarity: Polarity = Factory(dict)
    # A labelled text's numbers, and the words beside them.
    numbers: Mapping[str, float] = Factory(dict)
    is_photo: bool = False
    # The rows that have this text, and their `Example.key`. An option's name has neither.
    rows: Sequence[Example] = ()
    key: str = ""
    # The option that it is the name of, by question id.
    name_of: Mapping[str, int] = Factory(dict)
    # A starter's answers by question id, which the rows of a `taught-kernel-v1` may have.
    pseudo_labels: Mapping[str, int] = Factory(dict)

    @classmethod
    def of(cls, rows: Sequence[Example]) -> Self:
        first = rows[0]
        words = "" if first.photo else first.text
        return cls(
            state=first.state,
            grams=grams(words),
            template=grams(template(words)),
            polarity=polarity(words),
            numbers=features_of(first.state) if any(row.labels for row in rows) else {},
            is_photo=bool(first.photo),
            rows=rows,
            key=first.key,
        )

    @property
    def is_random_sample(self) -> bool:
        """Whether it is a labelled row that was not chosen for being hard."""
        return any(row.labels and not row.is_chosen for row in self.rows)

    @property
    def is_unlabelled(self) -> bool:
        return not (self.name_of or self.is_labelled)

    @property
    def is_labelled(self) -> bool:
        return any(row.labels for row in self.rows)

    @property
    def size(self) -> int:
        """Its size in bytes, roughly."""
        return self.rows[0].size if self.rows else 0

    def labels(self, question: Question) -> list[int]:
        return [row.labels[question.id] for row in self.rows if question.id in row.labels]


def template(text: str) -> str:
    """Return the text with one mark for each number, code and address."""
    return _VARIABLE.sub("0", text[:_SEARCHED_CHARACTERS].casefold())


def of_rows(examples: Sequence[Example]) -> list[Text]:
    by_key: dict[str, list[Example]] = {}
    for example in examples:
        by_key.setdefault(example.key, []).append(example)
    return list(map(Text.of, by_key.values()))


def of_options(questions: Sequence[Question]) -> list[Text]:
    """Return each choice's label and description as one more example, unless it is a mere code."""
    return [
        Text(state=text, grams=grams(text), name_of={question.id: index})
        for question in questions
        if question.type == "choice"
        for index, text in enumerate(option_texts(question))
        if sum(map(str.isalpha, text)) > 1
    ]


def targets_of(texts: Sequence[Text], question: Question) -> Floats:
    """Return [texts, options]: each option's share of a text's labels.

    A text without labels has the option that it names, or its pseudo-label.
    """
    targets = np.zeros((len(texts), len(question.options)))
    for target, text in zip(targets, texts, strict=True):
        labels = text.labels(question) or [{**text.pseudo_labels, **text.name_of}[question.id]]
        np.add.at(target, labels, 1 / len(labels))
    return targets
