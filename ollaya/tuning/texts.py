"""The distinct texts that a model is taught, and what its networks make of them."""

from collections.abc import Sequence

import numpy as np
from attrs import Factory, define

from ollaya.core.jobs import Job
from ollaya.core.modes import Overflow
from ollaya.core.questions import Content, Question
from ollaya.layouts.encoders.embedding import option_texts
from ollaya.layouts.taught.landmarks import Floats, Grams, grams
from ollaya.pipeline.batches import batches
from ollaya.pipeline.local import LocalModel
from ollaya.tuning.examples import Example
from ollaya.tuning.outcomes import Tick
from ollaya.util.errors import InputTooLong, InvalidInput, InvalidRequest, OllayaError


@define
class Text:
    state: Content
    grams: Grams
    # The rows that say this. There are none for an option's own words.
    copies: list[Example] = Factory(list)
    # The option that it is the words of, by question id.
    names: dict[str, int] = Factory(dict)
    embedding: Floats = Factory(lambda: np.empty(0))
    base_logits: dict[str, Sequence[float]] = Factory(dict)

    @property
    def images(self) -> list[str]:
        return self.copies[0].images if self.copies else []

    def labels(self, question: Question) -> list[int]:
        return [row.labels[question.id] for row in self.copies if question.id in row.labels]


def of_rows(examples: Sequence[Example]) -> list[Text]:
    texts: dict[str, Text] = {}
    for example in examples:
        if example.wording not in texts:
            texts[example.wording] = Text(
                example.state, grams("" if example.photo else example.text)
            )
        texts[example.wording].copies.append(example)
    return list(texts.values())


def of_options(questions: Sequence[Question]) -> list[Text]:
    """A choice's label and description are one more example of it, unless they are a mere code."""
    return [
        Text(text, grams(text), names={question.id: place})
        for question in questions
        if question.type == "choice"
        for place, text in enumerate(option_texts(question))
        if sum(map(str.isalpha, text)) > 1
    ]


def encode(
    model: LocalModel, texts: Sequence[Text], questions: Sequence[Question], tick: Tick
) -> tuple[list[Text], list[str]]:
    """The texts with their numbers filled in, and why each other row could not be read."""
    encoded: list[Text] = []
    skipped: list[str] = []
    tick("encoding", done := 0, len(texts))
    for batch in batches(texts, lambda text: text.copies[0].size if text.copies else 0):
        jobs = [
            Job(str(model.model.name), text.state, questions, text.images, overflow=Overflow.SELECT)
            for text in batch
        ]
        for text, result in zip(batch, model.evaluate_many(jobs), strict=True):
            is_damaged = isinstance(result, InvalidRequest) and not result.issues[0].loc
            if isinstance(result, InputTooLong) or is_damaged:
                skipped += (f"{row.where}: {result}" for row in text.copies)
            elif isinstance(result, OllayaError):
                raise InvalidInput(
                    f"{text.copies[0].where if text.copies else 'an option'}: {result}"
                )
            else:
                text.embedding = np.array(result.embedding, np.float32)
                each = zip(questions, result.readings, strict=False)
                text.base_logits = {question.id: reading.logits for question, reading in each}
                encoded.append(text)
        tick("encoding", done := done + len(batch), len(texts))
    return encoded, skipped
