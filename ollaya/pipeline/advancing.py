"""From a model's raw result to a decision, or to the plan of the next step."""

from collections.abc import Mapping
from typing import TypeVar

from attrs import evolve

from ollaya.core.answers import answer, calibrated, checked
from ollaya.core.jobs import RawResult
from ollaya.core.questions import Question
from ollaya.core.results import Decision, Usage
from ollaya.core.winner import unanswered
from ollaya.pipeline.plan import Decided, Plan, plan_step
from ollaya.util.errors import OllayaError, RemoteError, RemoteRefusal

T = TypeVar("T")


def advance(plan: Plan, result: RawResult | OllayaError) -> Decided | Plan | OllayaError:
    """Return the state's decision, its next step or its error. HTTP and Python both use this."""
    if isinstance(result, RemoteError | RemoteRefusal) and plan.job.can_be_passed_over:
        nothing = RawResult([], declined=plan.job.may_decline)
        return _after(plan, nothing, _with_failure(_merged_with(plan, nothing), result))
    if isinstance(result, OllayaError):
        return result
    if not plan.turns.combines_answers:
        return to_decision(plan, result)
    return _after(plan, result, _merged_with(plan, result))


def _merged_with(plan: Plan, result: RawResult) -> Decided:
    taken = evolve(plan, job=plan.job.without(result.declined))
    return _merged(plan, to_decision(taken, result))


def _with_failure(decided: Decided, error: OllayaError) -> Decided:
    decision = evolve(decided.decision, remote_failure=str(error))
    outage = error if isinstance(error, RemoteError) else decided.outage
    return evolve(decided, decision=decision, outage=outage)


def _after(plan: Plan, result: RawResult, decided: Decided) -> Decided | Plan | OllayaError:
    """Return what a cascade has decided, or its next step for the questions that are open."""
    answers = decided.decision.answers
    left = plan.job.without({key for key, given in answers.items() if not given.abstain})
    needs_answer = any(question.id not in answers for question in left.questions)
    # No model finds anything in an empty state.
    open_job = evolve(left, questions=()) if result.state_empty else left
    if not (later := plan.turns.next_for(open_job, needs_answer=needs_answer)):
        return decided
    try:
        return evolve(plan_step(plan.asked, later, plan.options, left, decided), order=plan.order)
    except OllayaError as error:
        return error


def to_decision(plan: Plan, result: RawResult) -> Decided:
    """Return the calibrated answers to one step's questions."""
    answers = {}
    raw = {}
    probabilities = {}
    all_shares = calibrated(plan.job, result, plan.model.calibration)
    for question, logits, own in zip(
        plan.job.questions, result.question_logits, all_shares, strict=True
    ):
        is_unanswerable = question.id in plan.unanswerable or result.cannot_answer(question.id)
        shares = [1 / len(own)] * len(own) if is_unanswerable else own
        given = answer(question, shares, logits, plan.options.extras)
        if is_unanswerable:
            given = evolve(given, abstain="unanswerable", may_abstain=True)
        else:
            in_scope = False if logits.is_declined else result.in_scope
            given = checked(given, shares, _threshold(plan, question), in_scope)
        answers[question.id] = given
        raw[question.id] = logits.values
        probabilities[question.id] = shares
    decision = Decision(
        model=plan.job.model,
        answers=answers,
        usage=Usage(input_tokens=result.input_tokens, output_tokens=0),
        routing=plan.turns.steps[0].routing,
        state_truncated=result.state_truncated,
        eval_duration=result.nanoseconds,
        state_cleaned=list(result.state_cleaned),
    )
    return Decided(decision, raw, probabilities, result.was_taught, fields=result.fields)


def _threshold(plan: Plan, question: Question) -> float | None:
    """Return the request's threshold, else the higher of the model's and its cascade's."""
    if plan.options.min_confidence is not None:
        return plan.options.min_confidence
    own = plan.model.parameters.min_confidence
    if own is None and plan.model.known_layout:
        own = plan.model.known_layout.min_confidence(question)
    stated = [each for each in (own, plan.asked.parameters.min_confidence) if each is not None]
    return max(stated, default=None)


def _merged(plan: Plan, own: Decided) -> Decided:
    """Return a cascade's answers so far: this step's over the earlier ones, with what all cost."""
    latest = own.decision
    answers = {key: evolve(given, model=latest.model) for key, given in latest.answers.items()}
    if not (earlier := plan.earlier):
        return evolve(own, decision=evolve(latest, model=str(plan.asked.name), answers=answers))
    before = earlier.decision
    # A guess is worth more than even probabilities.
    kept = {key for key in before.answers if key in unanswered(latest)}

    def newest(old: Mapping[str, T], new: Mapping[str, T]) -> dict[str, T]:
        both = {**old, **{key: new[key] for key in new if key not in kept}}
        return {key: both[key] for key in plan.order if key in both}

    tokens = before.usage.input_tokens + latest.usage.input_tokens
    decision = evolve(
        before,
        answers=newest(before.answers, answers),
        usage=evolve(before.usage, input_tokens=tokens),
        routing=before.routing or latest.routing,
        state_truncated=before.state_truncated or latest.state_truncated,
        eval_duration=before.eval_duration + latest.eval_duration,
        state_cleaned=list(dict.fromkeys([*before.state_cleaned, *latest.state_cleaned])),
    )
    return Decided(
        decision,
        newest(earlier.logits, own.logits),
        newest(earlier.probabilities, own.probabilities),
        earlier.was_taught or own.was_taught,
        earlier.first_stage or earlier,
        newest(earlier.fields, own.fields),
        earlier.outage,
    )
