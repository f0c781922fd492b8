"""From a model's raw result to a decision, or to the plan of the next step."""

from attrs import evolve

from ollaya.core.answers import answer, calibrated, checked
from ollaya.core.jobs import RawResult
from ollaya.core.questions import Question
from ollaya.core.results import Decision, Routing, Usage
from ollaya.models.model_store import ModelStore
from ollaya.models.strategies import strategy_of
from ollaya.pipeline.plan import Decided, Plan, plan_step
from ollaya.util.errors import OllayaError


def advance(
    store: ModelStore, plan: Plan, result: RawResult | OllayaError
) -> Decided | Plan | OllayaError:
    """Return the state's decision, its next step or its error. HTTP and Python both use this."""
    if isinstance(result, OllayaError):
        return result
    own = to_decision(plan, result)
    decided = _merged(plan.earlier, own) if plan.earlier else own
    strategy = strategy_of(plan.asked, plan.job.questions, plan.options.text)
    if not (step := strategy.after(plan.step, own.decision.answers)):
        return decided
    try:
        return evolve(plan_step(store, plan.asked, step, plan.options, plan.job), earlier=decided)
    except OllayaError as error:
        return error


def to_decision(plan: Plan, result: RawResult) -> Decided:
    """Return the calibrated answers to one step's questions."""
    answers, raw, probabilities = {}, {}, {}
    all_shares = calibrated(plan.job, result, plan.model.calibration)
    for question, logits, own in zip(
        plan.job.questions, result.question_logits, all_shares, strict=True
    ):
        is_unanswerable = result.state_empty or question.id in plan.unanswerable
        shares = [1 / len(own)] * len(own) if is_unanswerable else own
        given = answer(question, shares, logits, plan.options.extras)
        if is_unanswerable:
            given = evolve(given, abstain="unanswerable", may_abstain=True)
        else:
            in_scope = False if logits.is_contradicted else result.in_scope
            given = checked(given, shares, _threshold(plan, question), in_scope)
        answers[question.id] = given
        raw[question.id], probabilities[question.id] = logits.values, shares
    decision = Decision(
        model=plan.job.model,
        answers=answers,
        usage=Usage(input_tokens=result.input_tokens, output_tokens=0),
        routing=_routing(plan),
        state_truncated=result.state_truncated,
        eval_duration=result.nanoseconds,
        state_cleaned=list(result.state_cleaned),
    )
    return Decided(decision, raw, probabilities, result.was_taught)


def _threshold(plan: Plan, question: Question) -> float | None:
    for stated in plan.options.min_confidence, plan.model.parameters.min_confidence:
        if stated is not None:
            return stated
    layout = plan.model.known_layout
    return layout.min_confidence(question) if layout else None


def _routing(plan: Plan) -> Routing | None:
    if (route := plan.step.route) is None:
        return None
    return Routing(
        router=str(plan.asked.name), model=plan.job.model, route=route, reason=plan.step.reason
    )


def _merged(earlier: Decided, later: Decided) -> Decided:
    """Return the later step's answers over the earlier ones, with what both cost."""
    first, last = earlier.decision, later.decision
    decision = evolve(
        last,
        answers=first.answers | last.answers,
        usage=evolve(last.usage, input_tokens=first.usage.input_tokens + last.usage.input_tokens),
        state_truncated=first.state_truncated or last.state_truncated,
        eval_duration=first.eval_duration + last.eval_duration,
        state_cleaned=list(dict.fromkeys([*first.state_cleaned, *last.state_cleaned])),
    )
    return Decided(
        decision,
        {**earlier.logits, **later.logits},
        {**earlier.probabilities, **later.probabilities},
        earlier.was_taught or later.was_taught,
    )
