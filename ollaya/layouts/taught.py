"""`embedding-v1`, a sentence encoder, and `taught-heads-v1`, which adds a head per question."""

import base64
import binascii
import struct
from collections.abc import Iterable, Sequence
from operator import mul

from attrs import field, frozen

from ollaya.decision.jobs import Job, Reading
from ollaya.decision.questions import Content, Question, Questions
from ollaya.errors import InvalidRequest, Issue
from ollaya.layouts.base import Encoding, Layout, Padding, Row, RowOutput, Tokenizer
from ollaya.layouts.flan import as_lines
from ollaya.layouts.nli import SpecialTokens
from ollaya.validation import Fault, expect, list_of, wire


def pack_floats(values: Iterable[float]) -> str:
    return base64.b64encode(b"".join(struct.pack("<f", value) for value in values)).decode()


def _unpack_floats(raw: object) -> list[float]:
    try:
        return [value for (value,) in struct.iter_unpack("<f", base64.b64decode(expect(str, raw)))]
    except (binascii.Error, struct.error):
        raise Fault("expected float32 values in base64") from None


@frozen(kw_only=True)
class Embedding(Layout):
    outputs = ("embedding",)
    reads_special_tokens = False

    max_len: int
    special_tokens: SpecialTokens

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad)

    @property
    def capabilities(self) -> list[str]:
        return []

    def row(self, state: Content, tokenizer: Tokenizer) -> tuple[Row, int]:
        """The state's row and its token count before any cut."""
        ids, room = tokenizer.encode_plain(as_lines(state)), self.max_len - 2
        special = self.special_tokens
        return Row([special.cls, *ids[:room], special.sep], truncated=len(ids) > room), len(ids)

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        message = (
            f"{job.model} is an encoder and answers nothing until `ollaya teach` gives it heads"
        )
        raise InvalidRequest.of(Issue(("model",), message))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Reading:
        raise AssertionError("an encoder lays out no rows")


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

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        self.check_questions(job.model, job.questions)
        row, state_tokens = self.row(job.state, tokenizer)
        return Encoding(state_tokens, [[row]] * len(job.questions))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Reading:
        ((embedding,),) = outputs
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
        """The same question may come under another id, or with its labels in another order."""
        same = [
            q
            for q in self.questions
            if (q.type, q.instructions, q.options)
            == (asked.type, asked.instructions, asked.options)
        ]
        return sorted(same, key=lambda question: question.id != asked.id)
