"""`overflow: windows`: a long state is read as short overlapping parts that end at sentences.

Each window is put to the layout as a job of its own, so this works for every layout.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from attrs import evolve

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.passes import Steps, side_by_side, watching
from ollaya.util import limits
from ollaya.util.errors import InputTooLong, Issue

_WINDOWS_AT_ONCE = 8
# An option's logit is the mean of its best windows'.
_BEST_WINDOWS = {"choice": 2, "score": 1}


def decide_in_windows(
    layout: Layout, job: Job, tokenizers: Tokenizers, parts: Sequence[str]
) -> Steps[list[Logits]]:
    """Return each question's reading, joined from those of the state's windows."""
    evidence = [_Evidence(question) for question in job.questions]
    yield from decide_each(layout, job, tokenizers, parts, partial(_weigh, evidence))
    doubt = layout.window.doubt * math.log(len(parts))
    return [each.logits(doubt) for each in evidence]


def decide_each(
    layout: Layout,
    job: Job,
    tokenizers: Tokenizers,
    parts: Sequence[str],
    take: Callable[[Sequence[RawResult]], None],
) -> Steps[None]:
    """Ask the job's questions about each part, and pass the results to `take` a few at a time."""
    jobs = [evolve(job, state=part) for part in parts]
    take([(yield from _first_window(layout, jobs, tokenizers))])
    for start in range(1, len(jobs), _WINDOWS_AT_ONCE):
        group = jobs[start : start + _WINDOWS_AT_ONCE]
        take((yield from side_by_side([layout.decide(each, tokenizers) for each in group])))


def _first_window(layout: Layout, jobs: Sequence[Job], tokenizers: Tokenizers) -> Steps[RawResult]:
    """Decide on the first window, and raise at once if all of them would pass the token limit."""
    tokens = 0

    def note(length: int) -> None:
        nonlocal tokens
        if (tokens := tokens + length * len(jobs)) > limits.REQUEST_TOKENS:
            message = (
                f"over the state's {len(jobs):,} windows they make more than "
                f"{limits.REQUEST_TOKENS:,} tokens, which is the limit"
            )
            context = {"max_tokens": limits.REQUEST_TOKENS, "tokens": tokens}
            raise InputTooLong.of(Issue(("questions",), message, "input_too_long", context))

    return watching(layout.decide(jobs[0], tokenizers), note)


class _Evidence:
    """The best of one question's logits so far, so that memory does not grow with length."""

    def __init__(self, question: Question) -> None:
        self._type = question.type
        self._strongest: Logits | None = None
        # For each option, its highest logits.
        self._highest: list[list[float]] = [[] for _ in question.options]

    def add(self, logits: Logits) -> None:
        self._strongest = max(
            self._strongest or logits, logits, key=lambda r: r.values[-1] - r.values[0]
        )
        for highest, logit in zip(self._highest, logits.values, strict=True):
            highest[:] = sorted([*highest, logit])[-_BEST_WINDOWS.get(self._type, 1) :]

    def logits(self, doubt: float) -> Logits:
        assert self._strongest
        if self._type == "noul":
            against, in_favour = self._strongest.values
            return evolve(self._strongest, values=[against, in_favour - doubt])
        return evolve(self._strongest, values=[sum(best) / len(best) for best in self._highest])


def _weigh(evidence: Sequence[_Evidence], results: Sequence[RawResult]) -> None:
    for result in results:
        for each, logits in zip(evidence, result.question_logits, strict=True):
            each.add(logits)
