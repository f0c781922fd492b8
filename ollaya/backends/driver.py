"""Runs a layout's passes on the engines, for any number of jobs side by side."""

import math
import time
from collections.abc import Mapping, Sequence

from attrs import evolve

from ollaya.backends.engine import Check, Engine
from ollaya.backends.tokenizers.piecewise import Piecewise
from ollaya.core.answerable import is_empty
from ollaya.core.cleaning import Cleaned, clean
from ollaya.core.jobs import Evaluation, Job
from ollaya.core.modes import TextMode
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.long_states import decide_whole_state
from ollaya.layouts.passes import Outputs, Pass, Row, Steps, interleaved
from ollaya.layouts.state import too_many_tokens
from ollaya.util import limits
from ollaya.util.errors import InferenceFailed, Issue, OllayaError, StateTruncated


def drive(
    layout: Layout, engines: Mapping[str, Engine], jobs: Sequence[Job], check: Check
) -> list[Evaluation | OllayaError]:
    """Each job's evaluation, or its own error. The jobs share the time evenly."""
    started = time.perf_counter_ns()
    tokenizers = {name: Piecewise(e.tokenizer, check) for name, e in engines.items() if e.tokenizer}
    metered = [_Meter(job, check).run(_decide(layout, job, tokenizers)) for job in jobs]
    # A bad image fails the passes that it is run with, so those must be the ones that have it.
    steps = interleaved(metered, lambda asked: (asked.network, list(asked.prefix.images)))
    try:
        asked = next(steps)
        while True:
            try:
                outputs = engines[asked[0].network].run(asked, check)
            except OllayaError as error:
                asked = steps.throw(error)
            else:
                asked = steps.send(outputs)
    except StopIteration as done:
        share = (time.perf_counter_ns() - started) // max(1, len(jobs))
        return [
            r if isinstance(r, OllayaError) else evolve(r, nanoseconds=share) for r in done.value
        ]


def _decide(layout: Layout, job: Job, tokenizers: Tokenizers) -> Steps[Evaluation]:
    """Clean the state if the job asks for that, and have the layout read all of it."""
    state, set_aside = clean(job.state) if job.text is TextMode.CLEAN else Cleaned(job.state, [])
    evaluation = yield from decide_whole_state(layout, evolve(job, state=state), tokenizers)
    state_empty = not job.images and is_empty(state)
    if set_aside or state_empty:
        return evolve(evaluation, state_cleaned=set_aside, state_empty=state_empty)
    return evaluation


class _Meter:
    """Stands between one job's layout and the engines, to count its tokens and hold its limits."""

    def __init__(self, job: Job, check: Check) -> None:
        self._job, self._check = job, check
        self._tokens = self._usage = 0
        self._truncated = False

    def run(self, steps: Steps[Evaluation]) -> Steps[Evaluation | OllayaError]:
        try:
            try:
                asked = next(steps)
                while True:
                    asked = steps.send((yield from self._pass(asked)))
            except StopIteration as done:
                return self._finished(done.value)
        except OllayaError as error:
            return error

    def _pass(self, asked: Pass) -> Steps[Outputs]:
        rows: dict[Row, None] = {}
        for row in asked.rows:
            self._check()
            if row not in rows:
                rows[row] = None
                self._count(len(asked.prefix.ids) + len(row.ids), row.truncated)
        if self._truncated and not self._job.may_truncate:
            raise _would_be_cut(self._job.model)
        if not rows:
            return Outputs({})
        outputs = yield asked._replace(rows=rows)
        if not asked.is_kept:
            before_each = len(asked.prefix.ids) + outputs.image_tokens
            self._usage += sum(before_each + len(row.ids) for row in rows)
        return outputs

    def _count(self, length: int, is_truncated: bool) -> None:
        self._tokens += length
        self._truncated |= is_truncated
        if self._tokens > limits.REQUEST_TOKENS:
            raise too_many_tokens(
                "questions", "with the state, they make", self._tokens, limits.REQUEST_TOKENS
            )

    def _finished(self, evaluation: Evaluation) -> Evaluation:
        sums = (sum(r.logits) + (r.act_probability or 0) for r in evaluation.readings)
        if not all(map(math.isfinite, sums)):
            raise InferenceFailed(
                f"{self._job.model} gave a number that is not finite; run `ollaya verify`"
            )
        return evolve(evaluation, input_tokens=self._usage, state_truncated=self._truncated)


def _would_be_cut(model: str) -> StateTruncated:
    message = f"the state does not fit {model}; shorten it, or use /api/decide, which cuts it"
    return StateTruncated.of(Issue(("state",), message, "state_truncated", {"model": model}))
