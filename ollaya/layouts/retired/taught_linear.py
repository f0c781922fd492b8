"""`taught-heads-v1`: a sentence encoder, and a linear head for each question.

Stores hold such models, so it is still read. `teach` writes `taught-kernel-v2`.
"""

import base64
import binascii
import struct
from collections.abc import Sequence
from operator import mul

from attrs import field, frozen

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question, Questions
from ollaya.layouts.base import Tokenizers
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.passes import Steps
from ollaya.layouts.taught.questions import TaughtQuestions
from ollaya.util.validation import Fault, expect, list_of, wire


def _unpack_floats(raw: object) -> list[float]:
    try:
        return [value for (value,) in struct.iter_unpack("<f", base64.b64decode(expect(str, raw)))]
    except (binascii.Error, struct.error):
        raise Fault("expected float32 values in base64") from None


@frozen
class LinearHead:
    """One weight vector and one bias per option."""

    weights: list[list[float]] = field(metadata=wire(lambda raw: list_of(_unpack_floats, raw)))
    bias: list[float]


@frozen(kw_only=True)
class TaughtHeads(TaughtQuestions, Embedding):
    """The layout `taught-heads-v1`."""

    questions: Questions
    heads: dict[str, LinearHead]

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        self.check_questions(job.model, job.questions)
        state = yield from self.embed(job.embed_job(), tokenizers)
        question_logits = [self._read(question, state.vector) for question in job.questions]
        return RawResult(question_logits, state_tokens=state.state_tokens)

    def _read(self, question: Question, embedding: Sequence[float]) -> Logits:
        taught = self._taught_as(question)[0]
        head = self.heads[taught.id]
        logits = {
            option: sum(map(mul, weights, embedding)) + bias
            for option, weights, bias in zip(taught.options, head.weights, head.bias, strict=True)
        }
        return Logits([logits[option] for option in question.options])
