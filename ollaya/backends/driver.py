"""Runs a layout's passes on the engines, for any number of jobs side by side."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import TypeVar

from attrs import evolve

from ollaya.backends.engine import CancelCheck, Engine
from ollaya.backends.tokenizers.piecewise import Piecewise
from ollaya.core.answerable import is_empty
from ollaya.core.cleaning import Cleaned, clean
from ollaya.core.comparisons import comparing_questions
from ollaya.core.jobs import Embedded, EmbedJob, Job, RawResult
from ollaya.layouts.base import Encoder, Layout, PairJudge, Tokenizers
from ollaya.layouts.long_states import decide_whole_state
from ollaya.layouts.passes import Outputs, Pass, Row, Steps, computed, interleaved
from ollaya.layouts.state import too_many_tokens
from ollaya.util import limits
from ollaya.util.errors import InferenceFailed, InvalidRequest, Issue, OllayaError, StateTruncated

T = TypeVar("T")
Engines = Mapping[str, Engine]


class OverBudget(Exception):
    """A batch's jobs have too many tokens together. It is no one job's error, and stops all."""


class TokenBudget:
    """The tokens of all the jobs of one batch."""

    def __init__(self) -> None:
        self.tokens = 0

    def spend(self, tokens: int) -> None:
        self.tokens += tokens
        if self.tokens > limits.REQUEST_TOKENS:
            raise OverBudget(self.tokens)


def drive(
    layout: Layout,
    engines: Engines,
    jobs: Sequence[Job],
    check: CancelCheck,
    budget: TokenBudget | None = None,
) -> list[RawResult | OllayaError]:
    """Return each job's result, or its own error. The jobs share the time evenly."""
    started = time.perf_counter_ns()
    tokenizers = _tokenizers(engines, check)
    cleaned = [_cleaned(job, check) for job in jobs]
    jobs = [
        evolve(job, state=each.state) if each.set_aside else job
        for job, each in zip(jobs, cleaned, strict=True)
    ]
    steps = [_decide_what_it_can(layout, job, tokenizers, check, budget) for job in jobs]
    results = _run(steps, engines, check)
    share = (time.perf_counter_ns() - started) // max(1, len(jobs))
    return [
        _finished(layout, job, result, each.set_aside, share)
        for job, result, each in zip(jobs, results, cleaned, strict=True)
    ]


def embed(
    encoder: Encoder, engines: Engines, jobs: Sequence[EmbedJob], check: CancelCheck
) -> list[Embedded | OllayaError]:
    """Return each job's vector, or its own error."""
    tokenizers = _tokenizers(engines, check)
    return _run([_embed(encoder, job, tokenizers, check) for job in jobs], engines, check)


def judge_pairs(
    judge: PairJudge, engines: Engines, pairs: Sequence[tuple[str, str]], check: CancelCheck
) -> list[float | OllayaError]:
    """Return how far each premise entails its hypothesis, or the pair's own error."""
    tokenizers = _tokenizers(engines, check)
    job = Job("", "", ())
    found = _run([judge.margins(job, tokenizers, [pair]) for pair in pairs], engines, check)
    return [each if isinstance(each, OllayaError) else each[0] for each in found]


def _cleaned(job: Job, check: CancelCheck) -> Cleaned:
    check()
    return clean(job.state, job.text)


def _finished(
    layout: Layout,
    job: Job,
    result: RawResult | OllayaError,
    set_aside: Sequence[str],
    nanoseconds: int,
) -> RawResult | OllayaError:
    """Return the layout's result with what is known of the state, if its numbers are sound."""
    if isinstance(result, OllayaError):
        return result
    if not result.question_logits:
        return evolve(result, nanoseconds=nanoseconds)
    sums = (sum(each.values) + (each.act_probability or 0) for each in result.question_logits)
    if not all(map(math.isfinite, sums)):
        return _not_finite(job.model)
    return evolve(
        result,
        nanoseconds=nanoseconds,
        state_cleaned=set_aside or (),
        state_empty=not job.images and is_empty(job.state),
        unanswered=() if layout.can_compare else comparing_questions(job.questions, job.state),
    )


def _tokenizers(engines: Engines, check: CancelCheck) -> Tokenizers:
    return {name: Piecewise(e.tokenizer, check) for name, e in engines.items() if e.tokenizer}


def _run(
    all_steps: Sequence[Steps[T]], engines: Engines, check: CancelCheck
) -> list[T | OllayaError]:
    # A bad image fails the passes that it is run with, so those must be the ones that have it.
    steps = interleaved(
        list(map(_or_error, all_steps)),
        lambda asked: (asked.network, asked.is_lookup, asked.compute, list(asked.prefix.images)),
    )
    try:
        passes = next(steps)
        while True:
            try:
                if passes[0].compute:
                    outputs = computed(passes)
                else:
                    outputs = engines[passes[0].network].run(passes, check)
            except OllayaError as error:
                passes = steps.throw(error)
            else:
                passes = steps.send(outputs)
    except StopIteration as done:
        return list(done.value)


def _or_error(steps: Steps[T]) -> Steps[T | OllayaError]:
    try:
        return (yield from steps)
    except OllayaError as error:
        return error


def _decide_what_it_can(
    layout: Layout, job: Job, tokenizers: Tokenizers, check: CancelCheck, budget: TokenBudget | None
) -> Steps[RawResult]:
    """Decide, and start again without any question that is refused and may be declined."""
    declined: list[str] = []
    while (rest := job.without(declined)).questions or not declined:
        try:
            result = yield from _decide(layout, rest, tokenizers, check, budget)
        except InvalidRequest as error:
            at_fault = _questions_at_fault(error, rest)
            if not at_fault or not set(at_fault) <= set(job.may_decline):
                raise
            declined += at_fault
        else:
            return evolve(result, declined=declined) if declined else result
    return RawResult([], declined=declined)


def _questions_at_fault(error: InvalidRequest, job: Job) -> list[str]:
    """Return the ids of the questions that it names, or of all if it is about the whole job."""
    places = {issue.loc[:2] for issue in error.issues}
    ids = [q.id for q in job.questions]
    return [each for each in ids if ("questions", each) in places] or ids


def _decide(
    layout: Layout, job: Job, tokenizers: Tokenizers, check: CancelCheck, budget: TokenBudget | None
) -> Steps[RawResult]:
    """Have the layout read all of the state."""
    meter = _Meter(job.model, check, may_truncate=job.may_truncate, budget=budget)
    result = yield from meter.run(decide_whole_state(layout, job, tokenizers))
    usage = result.input_tokens + meter.usage
    is_truncated = result.state_truncated or meter.has_truncated
    return evolve(result, input_tokens=usage, state_truncated=is_truncated)


def _embed(
    encoder: Encoder, job: EmbedJob, tokenizers: Tokenizers, check: CancelCheck
) -> Steps[Embedded]:
    meter = _Meter(job.model, check, may_truncate=True)
    result = yield from meter.run(encoder.embed(job, tokenizers))
    if not math.isfinite(sum(result.vector)):
        raise _not_finite(job.model)
    return result


def _not_finite(model: str) -> InferenceFailed:
    return InferenceFailed(f"{model} gave a number that is not finite; run `ollaya verify`")


class _Meter:
    """Stands between one job's layout and the engines, to count its tokens and hold its limits."""

    def __init__(
        self,
        model: str,
        check: CancelCheck,
        *,
        may_truncate: bool,
        budget: TokenBudget | None = None,
    ) -> None:
        self._model = model
        self._check = check
        self._may_truncate = may_truncate
        self._budget = budget
        self._tokens = self.usage = 0
        self.has_truncated = False

    def run(self, steps: Steps[T]) -> Steps[T]:
        try:
            asked = next(steps)
            while True:
                outputs = (yield asked) if asked.compute else (yield from self._pass(asked))
                asked = steps.send(outputs)
        except StopIteration as done:
            result: T = done.value
            return result

    def _pass(self, asked: Pass) -> Steps[Outputs]:
        rows: dict[Row, None] = {}
        for row in asked.rows:
            self._check()
            if row not in rows:
                rows[row] = None
                self._count(len(asked.prefix.ids) + len(row.ids))
                self.has_truncated |= row.truncated
        if self.has_truncated and not self._may_truncate:
            raise _would_be_cut(self._model)
        if not rows:
            return Outputs({})
        outputs = yield asked._replace(rows=rows)
        if not (asked.is_cached or asked.is_lookup):
            before_each = len(asked.prefix.ids) + outputs.image_tokens
            self.usage += sum(before_each + len(row.ids) for row in rows)
        return outputs

    def _count(self, tokens: int) -> None:
        if self._budget:
            self._budget.spend(tokens)
        self._tokens += tokens
        if self._tokens > limits.REQUEST_TOKENS:
            raise too_many_tokens(
                "questions", "with the state, they make", self._tokens, limits.REQUEST_TOKENS
            )


def _would_be_cut(model: str) -> StateTruncated:
    message = f"the state does not fit {model}; shorten it, or use /api/decide, which cuts it"
    return StateTruncated.of(Issue(("state",), message, "state_truncated", {"model": model}))
