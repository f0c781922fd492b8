"""`taught-kernel-v1`: a state is answered by its similarity to the rows that were taught.

The same similarity says when a state is unlike all of them, and so out of scope. With a `base`,
that model's logits for the question count towards it too. With a fast path, a second set of heads
answers the clear states from the encoder's token table alone.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from ollaya.core.jobs import Job, RawResult
from ollaya.core.questions import Question, Questions
from ollaya.layouts.base import MAIN, Encoder, Layout, Tokenizers
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.parts import Part
from ollaya.layouts.passes import Steps, batched
from ollaya.layouts.state import in_key_order
from ollaya.layouts.taught.fields import KernelFields, StateAnswers, StateFeatures
from ollaya.layouts.taught.questions import TaughtQuestions
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, converter, expect, wire

if TYPE_CHECKING:
    from ollaya.layouts.taught.answering import Heads

LAYOUT = "taught-kernel-v1"
# Before the name of each of the base's networks.
BASE_PREFIX = "base."


def as_base(decision: JsonObject) -> JsonObject:
    """Return a base's decision layer, with the rewording that taught heads are fitted on."""
    if isinstance(judge := decision.get("judge"), dict):
        # The heads learn from every shortlisted option's logit, so all of those are judged.
        return decision | {"judge": as_base(judge), "reach": None}
    if isinstance(templates := decision.get("templates"), dict) and "noul_single" in templates:
        reworded = str(templates["noul_single"]).replace("{statement}", "{first_wording}")
        return decision | {"templates": templates | {"noul_single": reworded}}
    return decision


def _base_layout(raw: object) -> Layout:
    shape: Any = Layout
    layout: Layout = converter.structure(as_base(expect(dict, raw)), shape)
    return layout


@frozen(kw_only=True)
class TaughtKernel(TaughtQuestions, KernelFields):
    """The layout `taught-kernel-v1`."""

    joins_windows = True

    questions: Questions
    encoder: Layout
    base: Layout | None = field(default=None, metadata=wire(_base_layout))
    # Only a runner loads them, as they need numpy. The list then has one item.
    _heads: list[Any] = field(init=False, factory=list, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.encoder, Encoder):
            raise Fault("its encoder's layout gives no embeddings")

    @property
    def context_length(self) -> int:
        return self.encoder.context_length

    @property
    def networks(self) -> Mapping[str, Layout]:
        return {MAIN: self.encoder} | (self._base.layouts if self._base else {})

    @property
    def _base(self) -> Part[Layout] | None:
        if not self.base:
            return None
        return Part(self.base, {name: BASE_PREFIX + name for name in self.base.networks})

    @property
    def capabilities(self) -> list[str]:
        return [*super().capabilities, "abstain"]

    def min_confidence(self, question: Question) -> float | None:
        return self.thresholds.get(self._taught_as(question)[0].id) if self.thresholds else None

    def with_heads(self, data: bytes) -> Layout:
        from ollaya.layouts.taught.answering import Heads

        ready = evolve(self)
        ready._heads.append(Heads(data, self.questions, self))
        return ready

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        heads: Heads = self._heads[0]
        taught = self._taught_questions(job)
        asked: dict[str, Sequence[float]] = {question.id: () for question in taught}
        embed_job = evolve(job.embed_job(), state=in_key_order(job.state))
        spelling = None
        if self.quick and isinstance(self.encoder, Embedding):
            tokenized = self.encoder.tokenize(embed_job, tokenizers[MAIN])
            if tokenized.is_short and tokenized.tokens <= self.quick.most_tokens:
                mean = yield from self.encoder.token_mean(tokenized.row)
                attempt = yield from batched(
                    heads.try_fast_path, StateFeatures(tokenized.text, mean, asked)
                )
                if attempt.answers:
                    # Its usage is that of the encoder's row, so that it does not tell the path.
                    usage = len(tokenized.row.ids)
                    return _result(job, taught, attempt.answers, tokenized.tokens, usage)
                spelling = attempt.spelling
            state = yield from self.encoder.embed_tokenized(embed_job, tokenized, tokenizers)
        else:
            assert isinstance(self.encoder, Encoder)
            state = yield from self.encoder.embed(embed_job, tokenizers)
        if self._base:
            distinct = list({question.id: question for question in taught}.values())
            base_job = evolve(job, state=embed_job.state, questions=distinct)
            judged = yield from self._base.decide_whole_state(base_job, tokenizers)
            asked = {q.id: r.values for q, r in zip(distinct, judged.question_logits, strict=True)}
        features = StateFeatures(state.text, state.vector, asked, spelling)
        answers = yield from batched(heads.answer, features)
        return _result(job, taught, answers, state.state_tokens)

    def _taught_questions(self, job: Job) -> list[Question]:
        """Return the taught question that each of the job's is. Raise if one was not taught."""
        matches = list(map(self._taught_as, job.questions))
        if not all(matches):
            self.check_questions(job.model, job.questions)
        return [best for best, *_ in matches]


def _result(
    job: Job, taught: Sequence[Question], answers: StateAnswers, state_tokens: int, usage: int = 0
) -> RawResult:
    """Return the asked questions' logits, each in the order of its own options."""
    question_logits = []
    for asked, own in zip(job.questions, taught, strict=True):
        logits = answers.logits[own.id]
        if asked is not own and list(asked.options) != list(own.options):
            by_option = dict(zip(own.options, logits.values, strict=True))
            logits = evolve(logits, values=[by_option[option] for option in asked.options])
        question_logits.append(logits)
    return RawResult(
        question_logits,
        input_tokens=usage,
        state_tokens=state_tokens,
        in_scope=answers.in_scope,
        was_taught=answers.was_taught,
    )
