"""The two halves of deciding: from a request to a job, and from its evaluation to a `Decision`.

Between them a model evaluates the job, in this process (`local`) or in a server's runner.
"""

from collections.abc import Sequence
from functools import cached_property

from attrs import Factory, evolve, frozen

from ollaya.core.answers import answer, calibrated, checked
from ollaya.core.jobs import Evaluation, Job
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.presets import looks_for_hidden_text
from ollaya.core.questions import Content, Question, as_text
from ollaya.core.requests import DecideRequest, bad_state
from ollaya.core.results import Decision, Routing, Unanswerable, Usage
from ollaya.models import resolve
from ollaya.models.languages import (
    MULTILINGUAL,
    Route,
    route_as_cleaned,
    route_by_questions,
    route_by_script,
)
from ollaya.models.model_store import ModelStore
from ollaya.models.presets import Presets
from ollaya.models.stored import Model
from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, Issue, OllayaError
from ollaya.util.imagefiles import open_images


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
    # The questions that the model abstains from whatever the state, by id.
    unanswerable: dict[str, Unanswerable] = Factory(dict)

    def conclude(self, evaluation: Evaluation) -> Decided:
        probabilities = calibrated(self.job, evaluation, self.model.calibration)
        answers = {}
        for index, question in enumerate(self.job.questions):
            is_unanswerable = evaluation.state_empty or question.id in self.unanswerable
            if is_unanswerable:
                probabilities[index] = [1 / len(question.options)] * len(question.options)
            shares = probabilities[index]
            given = answer(question, shares, evaluation.readings[index], self.extras)
            answers[question.id] = (
                evolve(given, abstain="unanswerable", may_abstain=True)
                if is_unanswerable
                else checked(given, shares, self._threshold(question), evaluation.in_scope)
            )
        decision = Decision(
            model=self.job.model,
            answers=answers,
            usage=Usage(input_tokens=evaluation.input_tokens, output_tokens=0),
            routing=self.routing,
            state_truncated=evaluation.state_truncated,
            eval_duration=evaluation.nanoseconds,
            state_cleaned=list(evaluation.state_cleaned),
        )
        return Decided(decision, evaluation, probabilities)

    def _threshold(self, question: Question) -> float | None:
        for stated in self.min_confidence, self.model.parameters.min_confidence:
            if stated is not None:
                return stated
        layout = self.model.known_layout
        return layout.min_confidence(question) if layout else None


class Planner:
    """Plans one request for any number of states. What they share is looked up once."""

    def __init__(
        self,
        store: ModelStore,
        request: DecideRequest,
        asked: Model | None = None,
        *,
        may_truncate: bool = True,
    ) -> None:
        """`asked` stands in for the request's model, for a caller that has looked it up already."""
        self._store, self._request, self._may_truncate = store, request, may_truncate
        preset = request.preset
        self._questions = Presets(store).get(preset).questions if preset else request.questions
        self._asked = asked or resolve.find(store, request.model)
        # By route, each with an empty state.
        self._outlines: dict[str | None, Plan] = {}

    def plan(self, state: Content) -> Plan:
        asked, route, reason = self._asked, None, ""
        if asked.router:
            found = self._route(state)
            key = asked.router.unknown_words if found.has_unknown_words else found.key
            route, reason = key if key in asked.targets else asked.router.default, found.reason
        if route not in self._outlines:
            model = asked if route is None else resolve.target(self._store, asked, route)
            self._outlines[route] = self._outline(model)
        outline, routing = self._outlines[route], None
        if route is not None:
            routing = Routing(
                router=str(asked.name), model=outline.job.model, route=route, reason=reason
            )
        return evolve(outline, job=evolve(outline.job, state=state), routing=routing)

    def plan_or_refuse(self, state: object) -> Plan | OllayaError:
        """What is no state has an error of its own. Any other fault is the request's."""
        return self.plan(state) if isinstance(state, str | dict | list) else bad_state(state)

    def plan_many(self, states: Sequence[object]) -> list[Plan | OllayaError]:
        """For one reply, whose size is limited."""
        plans = list(map(self.plan_or_refuse, states))
        for outline in self._outlines.values():
            if len(states) > (most := most_states(outline.job.questions)):
                message = f"with these questions a batch takes at most {most:,} states"
                raise InvalidRequest.of(Issue(("states",), message, "too_long"))
        return plans

    def _route(self, state: Content) -> Route:
        is_raw = self._request.text is TextMode.RAW
        found = route_by_script(state) if is_raw else route_as_cleaned(state)
        return found if found.key == MULTILINGUAL else self._route_of_questions or found

    @cached_property
    def _route_of_questions(self) -> Route | None:
        return route_by_questions(self._questions or self._asked.questions or ())

    def _outline(self, model: Model) -> Plan:
        request = self._request
        questions = self._questions or self._asked.questions or model.questions
        if not questions:
            raise InvalidRequest.of(Issue(("questions",), "Field required", "missing"))
        if len(request.images) > model.max_images:
            most = f"at most {model.max_images}" if model.max_images else "no"
            raise InvalidRequest.of(Issue((), f"{model.name} takes {most} images"))
        if request.images:
            open_images(request.images)
        overflow, text = model.overflow, model.text_mode
        if any(map(looks_for_hidden_text, questions)):
            overflow = Overflow.WINDOWS if overflow is Overflow.SELECT else overflow
            text = text if model.parameters.text else TextMode.RAW
        overflow, text = request.overflow or overflow, request.text or text
        # Whoever set `keep_end` on the model has chosen to lose a state's start.
        may_truncate = self._may_truncate or overflow is Overflow.KEEP_END
        job = Job(str(model.name), "", questions, request.images, may_truncate, overflow, text)
        unanswerable = model.unanswerable(questions)
        return Plan(model, job, None, request.extras, request.min_confidence, unanswerable)


def most_states(questions: Sequence[Question]) -> int:
    """Each answer repeats its question's id and labels, and the reply must stay in bounds."""
    size = sum(
        len(q.id) + len(as_text(q.options) if q.type == "score" else "".join(q.options))
        for q in questions
    )
    options = sum(len(question.options) for question in questions)
    return max(1, min(limits.BATCH_OPTIONS // options, limits.BATCH_LABEL_CHARACTERS // (size + 1)))


def by_model(plans: Sequence[Plan | OllayaError]) -> list[dict[int, Plan]]:
    """The plans for each model that has some, by their places."""
    groups: dict[str, dict[int, Plan]] = {}
    for place, planned in enumerate(plans):
        if isinstance(planned, Plan):
            groups.setdefault(planned.job.model, {})[place] = planned
    return list(groups.values())
