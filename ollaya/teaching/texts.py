"""The distinct texts that a model is taught, and what its networks make of them."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self, TypeVar

import numpy as np
from attrs import Factory, define, evolve

from ollaya.core.jobs import Embedded, EmbedJob, Job, RawResult
from ollaya.core.modes import Overflow
from ollaya.core.questions import Content, Question
from ollaya.datasets.examples import Example
from ollaya.evaluation.outcomes import OnProgress
from ollaya.layouts.encoders.embedding import option_texts
from ollaya.layouts.state import in_key_order
from ollaya.layouts.taught.landmarks import Floats
from ollaya.layouts.taught.negation import Polarity, polarity
from ollaya.layouts.taught.spelling import Grams, grams
from ollaya.pipeline.batches import batches
from ollaya.pipeline.local import LocalModel
from ollaya.util.errors import InputTooLong, InvalidInput, InvalidRequest, OllayaError

T = TypeVar("T")
_VARIABLE = re.compile(r"https?://\S+|[^\s@]{1,64}@\S+|[\w#$€£/:.,-]{0,40}\d[\w/:.,-]*")
_SEARCHED_CHARACTERS = 4000


@define
class Text:
    """One distinct text, with its vector and the base's logits once they are known."""

    state: Content
    grams: Grams
    # Its rows' `Example.key`.
    key: str = ""
    is_photo: bool = False
    # The rows that say this. There are none for an option's own words.
    copies: list[Example] = Factory(list)
    # The option that it is the words of, by question id.
    names: dict[str, int] = Factory(dict)
    embedding: Floats = Factory(lambda: np.empty(0))
    # For the quick way: its number of tokens and the mean of their vectors, if it is short.
    tokens: int = 0
    token_mean: Floats = Factory(lambda: np.empty(0))
    base_logits: dict[str, Sequence[float]] = Factory(dict)
    # A starter's answers, by question id, where nothing else says what the options mean.
    guesses: dict[str, int] = Factory(dict)
    # Its grams without numbers and addresses, and the words that it affirms and denies.
    template: Grams = Factory(lambda: grams(""))
    polarity: Polarity = Factory(dict)

    @classmethod
    def of(cls, example: Example) -> Self:
        words = "" if example.photo else example.text
        return cls(
            example.state,
            grams(words),
            example.key,
            bool(example.photo),
            template=grams(template(words)),
            polarity=polarity(words),
        )

    @property
    def is_ordinary(self) -> bool:
        """Whether it is a labelled row that was not chosen for being hard."""
        return any(row.labels and not row.is_chosen for row in self.copies)

    @property
    def is_unlabelled(self) -> bool:
        return not (self.names or any(row.labels for row in self.copies))

    @property
    def images(self) -> list[str]:
        return self.copies[0].images if self.copies else []

    def labels(self, question: Question) -> list[int]:
        return [row.labels[question.id] for row in self.copies if question.id in row.labels]


def template(text: str) -> str:
    """Return the text with one mark for each number, code and address."""
    return _VARIABLE.sub("0", text[:_SEARCHED_CHARACTERS].casefold())


def of_rows(examples: Sequence[Example]) -> list[Text]:
    texts: dict[str, Text] = {}
    for example in examples:
        if example.key not in texts:
            texts[example.key] = Text.of(example)
        texts[example.key].copies.append(example)
    return list(texts.values())


def of_options(questions: Sequence[Question]) -> list[Text]:
    """Return each choice's label and description as one more example, unless it is a mere code."""
    return [
        Text(text, grams(text), names={question.id: index})
        for question in questions
        if question.type == "choice"
        for index, text in enumerate(option_texts(question))
        if sum(map(str.isalpha, text)) > 1
    ]


def targets_of(texts: Sequence[Text], question: Question) -> Floats:
    """Return [texts, options]: each option's share of a text's labels, else its name or guess."""
    targets = np.zeros((len(texts), len(question.options)))
    for target, text in zip(targets, texts, strict=True):
        labels = text.labels(question) or [(text.guesses | text.names)[question.id]]
        np.add.at(target, labels, 1 / len(labels))
    return targets


def embed(
    model: LocalModel, texts: Sequence[Text], on_progress: OnProgress
) -> tuple[list[Text], list[str]]:
    """Fill in the texts' embeddings. Return those that could be read, and why others could not."""

    def run(batch: Sequence[Text]) -> list[Embedded | OllayaError]:
        name = str(model.model.name)
        return model.embed_many(
            [EmbedJob(name, in_key_order(t.state), t.images, Overflow.SELECT) for t in batch]
        )

    def keep(text: Text, result: Embedded) -> None:
        text.embedding = np.array(result.vector, np.float32)

    return _fill_in(texts, run, keep, partial(on_progress, "encoding"))


def look_up(model: LocalModel, texts: Sequence[Text]) -> None:
    """Fill in the token means of the texts that are short."""
    name = str(model.model.name)
    for batch in batches(texts, lambda text: text.copies[0].size if text.copies else 0):
        jobs = [EmbedJob(name, in_key_order(text.state), is_lookup=True) for text in batch]
        for text, result in zip(batch, model.embed_many(jobs), strict=True):
            if isinstance(result, OllayaError):
                raise result
            # As the rows layer keeps them, so that adding rows is the same as teaching all.
            text.tokens, text.token_mean = result.state_tokens, np.array(result.vector, np.float16)


def ask_base(
    model: LocalModel, texts: Sequence[Text], questions: Sequence[Question], on_progress: OnProgress
) -> tuple[list[Text], list[str]]:
    """Fill in the base's logits. Return the texts that could be read, and why others could not."""
    job = Job(str(model.model.name), "", questions, overflow=Overflow.SELECT)

    def run(batch: Sequence[Text]) -> list[RawResult | OllayaError]:
        return model.evaluate_many(
            [evolve(job, state=in_key_order(t.state), images=t.images) for t in batch]
        )

    def keep(text: Text, result: RawResult) -> None:
        text.base_logits = {
            q.id: r.values for q, r in zip(questions, result.question_logits, strict=True)
        }

    return _fill_in(texts, run, keep, partial(on_progress, job.model))


def _fill_in(
    texts: Sequence[Text],
    run: Callable[[Sequence[Text]], list[T | OllayaError]],
    keep: Callable[[Text, T], None],
    report: Callable[[int, int], None],
) -> tuple[list[Text], list[str]]:
    read: list[Text] = []
    skipped: list[str] = []
    done = 0
    if texts:
        report(done, len(texts))
    for batch in batches(texts, lambda text: text.copies[0].size if text.copies else 0):
        for text, result in zip(batch, run(batch), strict=True):
            is_bad_photo = isinstance(result, InvalidRequest) and not result.issues[0].loc
            if isinstance(result, InputTooLong) or is_bad_photo:
                skipped += (f"{row.where}: {result}" for row in text.copies)
            elif isinstance(result, OllayaError):
                where = text.copies[0].where if text.copies else "an option"
                raise InvalidInput(f"{where}: {result}")
            else:
                keep(text, result)
                read.append(text)
        report(done := done + len(batch), len(texts))
    return read, skipped
