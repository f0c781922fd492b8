"""Answers each of a job's questions from what it reads, and puts the answers together."""

from collections.abc import Callable, Sequence
from functools import partial

from attrs import evolve

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.modes import Overflow
from ollaya.core.questions import Question
from ollaya.layouts.base import Layout, PairJudge, Tokenizers
from ollaya.layouts.fields.narrowing import Narrowed, narrowed
from ollaya.layouts.fields.objects import expanded, unexpanded
from ollaya.layouts.fields.pairs import PairScorer
from ollaya.layouts.fields.reading import Reading, read, read_as_taught, yes_label
from ollaya.layouts.fields.relations import recognise
from ollaya.layouts.passages import CountTokens
from ollaya.layouts.passes import Steps, side_by_side

Decide = Callable[[Job], Steps[RawResult]]


def is_structured(job: Job) -> bool:
    """Whether its state, or a part of a question, is an object or a list."""
    kinds = (map(type, (q.instructions, *q.options.values())) for q in job.questions)
    has_object = not isinstance(job.state, str) or any(dict in own for own in kinds)
    # Beside an image, a name in backticks may be that image's.
    return has_object and not job.images


def decide_by_fields(
    layout: Layout, job: Job, tokenizers: Tokenizers, count: CountTokens, decide: Decide
) -> Steps[RawResult]:
    """Return the job's result. `decide` answers plain questions about a state of any length."""
    layout.check_questions(job.model, job.questions)
    judge = layout if isinstance(layout, PairJudge) else None
    recogniser = partial(recognise, judge, job, tokenizers) if judge else None
    plain = []
    steps = []
    for question in job.questions:
        if taught := layout.as_taught(question):
            plain.append(unexpanded(question))
            steps.append(read_as_taught(question, taught, job.state))
        else:
            plain.append(expanded(question))
            steps.append(read(plain[-1].question, job.state, recogniser))
    readings = yield from side_by_side(steps)

    # The questions that read the same fields are asked together.
    groups: dict[tuple[str, ...], list[Reading]] = {}
    for reading in readings:
        if not (reading.unanswerable or reading.pair):
            groups.setdefault(reading.paths, []).append(reading)
    jobs = [
        evolve(job, state=group[0].state, questions=[each.question for each in group])
        for group in groups.values()
    ]
    found = yield from side_by_side([_split(layout, each, tokenizers, count) for each in jobs])
    parts = [part for own in found for part in own]
    results = yield from side_by_side([decide(part) for part, _ in parts])
    logits = {
        question.id: own
        for (part, _), result in zip(parts, results, strict=True)
        for question, own in zip(part.questions, result.question_logits, strict=True)
    }
    if judge:
        scorer = PairScorer(judge, job, tokenizers, count)
        logits |= yield from _judge_pairs(scorer, readings)

    question_logits = []
    for expansion, reading in zip(plain, readings, strict=True):
        own = logits.get(reading.question.id) or _even(reading.question)
        values = expansion.joined(own.values)
        question_logits.append(evolve(own, values=values[::-1] if reading.is_negated else values))
    scopes = [result.in_scope for result in results if result.in_scope is not None]
    return RawResult(
        question_logits,
        input_tokens=sum(result.input_tokens for result in results),
        state_tokens=max((result.state_tokens for result in results), default=0),
        state_truncated=any(left for _, left in parts) or any(r.state_truncated for r in results),
        in_scope=all(scopes) if scopes else None,
        was_taught=any(result.was_taught for result in results),
        fields={each.question.id: each.summary for each in readings if each.paths},
    )


def _split(
    layout: Layout, job: Job, tokenizers: Tokenizers, count: CountTokens
) -> Steps[list[tuple[Job, bool]]]:
    """Return a job for each part of the state that is read, and whether it leaves some out."""
    # A taught model reads a state as it read its rows.
    if job.overflow is not Overflow.SELECT or layout.as_taught(job.questions[0]):
        return [(job, False)]
    by_part: dict[int, tuple[Narrowed, list[Question]]] = {}
    parts = yield from narrowed(layout, job, tokenizers, count)
    for question, part in zip(job.questions, parts, strict=True):
        by_part.setdefault(id(part), (part, []))[1].append(question)
    return [
        (evolve(job, state=part.state, questions=questions), part.leaves_out)
        for part, questions in by_part.values()
    ]


def _judge_pairs(scorer: PairScorer, readings: Sequence[Reading]) -> Steps[dict[str, Logits]]:
    paired = [(r.question, r.relation, r.pair) for r in readings if r.relation and r.pair]
    found = yield from side_by_side([scorer.logit(relation, pair) for _, relation, pair in paired])
    return {
        question.id: Logits(
            [logit if each == yes_label(question) else 0.0 for each in question.options]
        )
        for (question, _, _), logit in zip(paired, found, strict=True)
    }


def _even(question: Question) -> Logits:
    return Logits([0.0] * len(question.options))
