"""`taught-kernel-v2`: a state is answered by its similarity to the rows that were taught.

The same similarity says when a state is unlike all of them, and so out of scope. With a `base` or
with numbers, a stack has the last word. With a fast path, a second set of heads answers the clear
states from the encoder's token table alone.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from ollaya.core.jobs import Embedded, Job, Logits, RawResult
from ollaya.core.questions import Question, Questions
from ollaya.core.winner import winner
from ollaya.layouts.base import MAIN, Encoder, Layout, PairJudge, Tokenizers
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.parts import Part
from ollaya.layouts.passes import Steps, batched
from ollaya.layouts.state import in_key_order
from ollaya.layouts.taught import declining, numbers
from ollaya.layouts.taught.fields import KernelFields, StateAnswers, StateFeatures
from ollaya.layouts.taught.questions import TaughtQuestions
from ollaya.util.validation import Fault

if TYPE_CHECKING:
    from ollaya.layouts.taught.answering import Heads
    from ollaya.layouts.taught.heads_layer import HeadsLayer

LAYOUT = "taught-kernel-v2"
# Before the name of each of the base's networks.
BASE_PREFIX = "base."


@frozen(kw_only=True)
class TaughtKernel(TaughtQuestions, KernelFields):
    """The layout `taught-kernel-v2`."""

    joins_windows = True

    questions: Questions
    encoder: Layout
    base: Layout | None = None
    # What the base is asked: the questions without any options that were added later. None where
    # it only checks for near misses.
    base_questions: Questions | None = None
    # Only a runner loads them, as they need numpy. The list then has one item.
    _heads: list[Any] = field(init=False, factory=list, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.encoder, Encoder):
            raise Fault("its encoder's layout gives no embeddings")
        if self.near_misses and not isinstance(self.base, PairJudge):
            raise Fault("it checks for near misses, and has no judge")

    @property
    def context_length(self) -> int:
        return self.encoder.context_length

    @property
    def networks(self) -> Mapping[str, Layout]:
        return {MAIN: self.encoder} | (self._base.layouts if self._base else {})

    @property
    def asked_of_base(self) -> Sequence[Question]:
        return self.base_questions or ()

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
        ready._heads.append(Heads(self._unpacked(data), self.questions, self))
        return ready

    def _unpacked(self, data: bytes) -> "HeadsLayer":
        from ollaya.layouts.taught.heads_layer import unpack

        return unpack(data, self.questions, bool(self.quick))

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        heads: Heads = self._heads[0]
        taught = self._taught_questions(job)
        job = evolve(job, state=in_key_order(job.state))
        asked: dict[str, Logits | None] = {question.id: None for question in taught}
        embed_job = job.embed_job()
        spelling = None
        if self.is_numbers_only:
            state = Embedded(())
        elif self.quick and isinstance(self.encoder, Embedding):
            tokenized = self.encoder.tokenize(embed_job, tokenizers[MAIN])
            if tokenized.is_short and tokenized.tokens <= self.quick.most_tokens:
                mean = yield from self.encoder.token_mean(tokenized.row)
                attempt = yield from batched(
                    heads.try_fast_path, StateFeatures(tokenized.text, mean, asked)
                )
                if attempt.answers:
                    # Its usage is that of the encoder's row, so that it does not tell the path.
                    usage = len(tokenized.row.ids)
                    return self._result(job, taught, attempt.answers, tokenized.tokens, usage)
                spelling = attempt.spelling
            state = yield from self.encoder.embed_tokenized(embed_job, tokenized, tokenizers)
        else:
            assert isinstance(self.encoder, Encoder)
            state = yield from self.encoder.embed(embed_job, tokenizers)
        if self._base and (own := [each for each in self.asked_of_base if each.id in asked]):
            prior = yield from self._base.decide_whole_state(evolve(job, questions=own), tokenizers)
            asked |= {q.id: each for q, each in zip(own, prior.question_logits, strict=True)}
        found = numbers.features_of(job.state) if self.number_keys else {}
        features = StateFeatures(state.text, state.vector, asked, found, spelling)
        answers = yield from batched(heads.answer, features)
        for question in (each for each in self.questions if each.id in answers.unchecked):
            checking = self._checked(job, tokenizers, question, state.text, answers)
            answers.logits[question.id] = yield from checking
        return self._result(job, taught, answers, state.state_tokens)

    def _checked(
        self, job: Job, tokenizers: Tokenizers, question: Question, text: str, answers: StateAnswers
    ) -> Steps[Logits]:
        """Return the question's logits once the judge has looked for a near miss."""
        logits = answers.logits[question.id]
        check = self.near_misses[question.id]
        option = winner(logits.values)
        # A taught text has its label, whatever the judge makes of it.
        if option == check.catch_all or answers.was_taught:
            return logits
        assert self._base
        assert isinstance(self.base, PairJudge)
        nearest_rows, score = answers.unchecked[question.id]
        pairs = [(text, each) for each in declining.hypotheses(question, option, nearest_rows)]
        margins = yield from self._base.run(
            partial(self.base.margins, job, pairs=pairs), tokenizers
        )
        found = declining.evidence(margins, score)
        return evolve(logits, values=declining.checked(logits.values, check, found))

    def _taught_questions(self, job: Job) -> list[Question]:
        """Return the taught question that each of the job's is. Raise if one was not taught."""
        matches = list(map(self._taught_as, job.questions))
        if not all(matches):
            self.check_questions(job.model, job.questions)
        return [best for best, *_ in matches]

    def _result(
        self,
        job: Job,
        taught: Sequence[Question],
        answers: StateAnswers,
        state_tokens: int,
        usage: int = 0,
    ) -> RawResult:
        """Return the asked questions' logits, each in the order of its own options."""
        question_logits = []
        for asked, own in zip(job.questions, taught, strict=True):
            logits = self._final(own, answers)
            if asked is not own and list(asked.options) != list(own.options):
                by_option = dict(zip(own.options, logits.values, strict=True))
                logits = evolve(logits, values=[by_option[option] for option in asked.options])
            question_logits.append(logits)
        return RawResult(
            question_logits,
            input_tokens=usage,
            state_tokens=state_tokens,
            in_scope=True,
            was_taught=answers.was_taught,
        )

    def _final(self, question: Question, answers: StateAnswers) -> Logits:
        """Return the question's logits, which are flat if it is declined."""
        logits = answers.logits[question.id]
        if not logits.is_declined:
            return logits
        return evolve(logits, values=declining.declined(logits.values, self.scopes[question.id]))
