"""`taught-heads-v1`: a sentence encoder, and a linear head for each question that it was taught."""

import base64
import binascii
import struct
from collections.abc import Iterable, Sequence
from operator import mul

from attrs import evolve, field, frozen

from ollaya.decision.jobs import Evaluation, Job, Reading
from ollaya.decision.presets import in_todays_words
from ollaya.decision.questions import Question, Questions
from ollaya.errors import InvalidRequest, Issue
from ollaya.layouts.base import MAIN, Tokenizers
from ollaya.layouts.embedding import Embedding
from ollaya.layouts.passes import Steps
from ollaya.validation import Fault, expect, list_of, wire


def pack_floats(values: Iterable[float]) -> str:
    return base64.b64encode(b"".join(struct.pack("<f", value) for value in values)).decode()


def _unpack_floats(raw: object) -> list[float]:
    try:
        return [value for (value,) in struct.iter_unpack("<f", base64.b64decode(expect(str, raw)))]
    except (binascii.Error, struct.error):
        raise Fault("expected float32 values in base64") from None


@frozen
class Head:
    """One weight vector and one bias per option."""

    weights: list[list[float]] = field(metadata=wire(lambda raw: list_of(_unpack_floats, raw)))
    bias: list[float]


@frozen(kw_only=True)
class TaughtHeads(Embedding):
    questions: Questions
    heads: dict[str, Head]

    @property
    def capabilities(self) -> list[str]:
        taught = {question.type for question in self.questions}
        return [kind for kind in ("choice", "score", "noul") if kind in taught]

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[Evaluation]:
        self.check_questions(job.model, job.questions)
        encoded = yield from self.embed(job, tokenizers[MAIN], MAIN)
        readings = [self._read(question, encoded.embedding) for question in job.questions]
        return evolve(encoded, readings=readings, embedding=()) if readings else encoded

    def _read(self, question: Question, embedding: Sequence[float]) -> Reading:
        taught = self._taught_as(question)[0]
        head = self.heads[taught.id]
        logits = {
            option: sum(map(mul, weights, embedding)) + bias
            for option, weights, bias in zip(taught.options, head.weights, head.bias, strict=True)
        }
        return Reading([logits[option] for option in question.options])

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        if unknown := [question.id for question in questions if not self._taught_as(question)]:
            known = ", ".join(f"{question.id} ({question.type})" for question in self.questions)
            others = f", nor {len(unknown) - 1} more" if unknown[1:] else ""
            message = (
                f"{model} was not taught this question{others}. It knows {known}; leave out "
                f"questions to ask those, or copy them from `ollaya show {model} --questions`"
            )
            raise InvalidRequest.of(Issue(("questions", unknown[0]), message))

    def _taught_as(self, asked: Question) -> list[Question]:
        same = [q for q in self.questions if q.asks_the_same(asked)] or [
            q for q in self.questions if in_todays_words(q).asks_the_same(in_todays_words(asked))
        ]
        return sorted(same, key=lambda question: question.id != asked.id)
