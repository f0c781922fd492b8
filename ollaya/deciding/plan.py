"""The two halves of deciding: from a request to a job, and from its evaluation to a `Decision`.

Between them a model evaluates the job, in this process (`local`) or in a server's runner.
"""

from collections.abc import Sequence

from attrs import frozen

from ollaya.decision.answers import answer, calibrated, checked
from ollaya.decision.jobs import Evaluation, Job, Overflow
from ollaya.decision.questions import Question
from ollaya.decision.requests import DecideRequest
from ollaya.decision.routing import route_by_script
from ollaya.errors import InvalidRequest, Issue
from ollaya.imagefiles import open_images
from ollaya.results import Decision, Routing, Usage
from ollaya.store import resolve
from ollaya.store.model import Model
from ollaya.store.presets import Presets
from ollaya.store.store import Store


@frozen
class Decided:
    """A decision, with the unrounded numbers behind it, which measuring needs."""

    decision: Decision
    evaluation: Evaluation
    probabilities: Sequence[Sequence[float]]


@frozen
class Plan:
    # The model that answers, which is never a router.
    model: Model
    job: Job
    routing: Routing | None
    extras: list[str]
    min_confidence: float | None = None

    def conclude(self, evaluation: Evaluation) -> Decided:
        probabilities = calibrated(self.job, evaluation, self.model.calibration)
        each = zip(self.job.questions, probabilities, evaluation.readings, strict=True)
        answers = {
            q.id: checked(
                answer(q, shares, reading, self.extras),
                shares,
                self._threshold(q),
                evaluation.in_scope,
            )
            for q, shares, reading in each
        }
        decision = Decision(
            model=self.job.model,
            answers=answers,
            usage=Usage(input_tokens=evaluation.input_tokens, output_tokens=0),
            routing=self.routing,
            state_truncated=evaluation.state_truncated,
            eval_duration=evaluation.nanoseconds,
        )
        return Decided(decision, evaluation, probabilities)

    def _threshold(self, question: Question) -> float | None:
        for stated in self.min_confidence, self.model.parameters.min_confidence:
            if stated is not None:
                return stated
        layout = self.model.known_layout
        return layout.min_confidence(question) if layout else None


def plan(
    store: Store, request: DecideRequest, asked: Model | None = None, *, may_truncate: bool = True
) -> Plan:
    """`asked` stands in for the request's model, for a caller that has looked it up already."""
    state = request.state
    assert state is not None
    questions = (
        Presets(store).get(request.preset).questions if request.preset else request.questions
    )
    model = asked = asked or resolve.find(store, request.model)
    routing = None
    if asked.router:
        found = route_by_script(state)
        key = asked.router.unknown_words if found.has_unknown_words else found.key
        route, reason = key if key in asked.targets else asked.router.default, found.reason
        model = resolve.target(store, asked, route)
        routing = Routing(router=str(asked.name), model=str(model.name), route=route, reason=reason)
    questions = questions or asked.questions or model.questions
    if not questions:
        raise InvalidRequest.of(Issue(("questions",), "Field required", "missing"))
    if len(request.images) > model.max_images:
        most = f"at most {model.max_images}" if model.max_images else "no"
        raise InvalidRequest.of(Issue((), f"{model.name} takes {most} images"))
    if request.images:
        open_images(request.images)
    overflow = request.overflow or model.overflow
    # Whoever set `keep_end` on the model has chosen to lose a state's start.
    may_truncate |= overflow is Overflow.KEEP_END
    job = Job(str(model.name), state, questions, request.images, may_truncate, overflow)
    return Plan(model, job, routing, request.extras, request.min_confidence)
