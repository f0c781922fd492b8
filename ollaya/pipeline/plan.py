"""From a request to plans: which model is asked what, at one step of a strategy."""

from collections.abc import Mapping, Sequence

from attrs import Factory, evolve, frozen

from ollaya.core.jobs import Job
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.names import ModelName
from ollaya.core.presets import looks_for_hidden_text
from ollaya.core.questions import Content, Question, as_text
from ollaya.core.requests import DecideRequest, bad_state
from ollaya.core.results import Decision, FieldsRead, Unanswerable
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.presets import Presets
from ollaya.models.stored import StoredModel
from ollaya.models.strategies import Asking, Turns, strategy_of
from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, Issue, OllayaError, RemoteError
from ollaya.util.imagefiles import open_images


@frozen
class AnswerOptions:
    """What a request says of how to answer. None leaves a setting to the model."""

    extras: Sequence[str] = ()
    min_confidence: float | None = None
    overflow: Overflow | None = None
    text: TextMode | None = None
    may_truncate: bool = True


@frozen
class Decided:
    """A decision, with the unrounded numbers behind it, which measuring needs."""

    decision: Decision
    # Both are by question id.
    logits: Mapping[str, Sequence[float]]
    probabilities: Mapping[str, Sequence[float]]
    # Whether the state is one that the model was taught.
    was_taught: bool
    # In a cascade that went on: what the first model that had a turn decided.
    first_stage: "Decided | None" = None
    fields: Mapping[str, FieldsRead] = Factory(dict)
    # In a cascade: why a remote stage that should have had a turn could not be asked.
    outage: RemoteError | None = None


@frozen
class Plan:
    """One step for one state. It is a plain value, so that the server can queue it as bytes."""

    # The model that the request named.
    asked: StoredModel
    turns: Turns
    options: AnswerOptions
    job: Job
    # The questions that the model abstains from whatever the state, by id.
    unanswerable: Mapping[str, Unanswerable] = Factory(dict)
    # The ids of the request's questions, and what the steps before this decided.
    order: Sequence[str] = ()
    earlier: Decided | None = None

    @property
    def model(self) -> StoredModel:
        """The model that answers this step."""
        return self.turns.steps[0].model


class Planner:
    """Plans one request's first step for any number of states. What they share is found once."""

    def __init__(
        self,
        store: ModelStore,
        request: DecideRequest,
        asked: StoredModel | None = None,
        *,
        may_truncate: bool = True,
        via: Sequence[str] = (),
    ) -> None:
        """Look up the preset and the model, unless the caller has the model already as `asked`."""
        questions = (
            Presets(store).get(request.preset).questions if request.preset else request.questions
        )
        self._images = request.images
        self._via = via
        self._asked = asked or resolve.find(store, request.model)
        self._questions = questions or self._asked.questions or ()
        self._options = AnswerOptions(
            request.extras, request.min_confidence, request.overflow, request.text, may_truncate
        )
        self._strategy = strategy_of(self._asked, Asking(store, self._questions, request.text))
        # Plans with an empty state, by their steps' models.
        self._outlines: dict[tuple[ModelName, ...], Plan] = {}

    def plan(self, state: Content) -> Plan:
        turns = self._strategy.turns(state)
        key = tuple(step.model.name for step in turns.steps)
        if key not in self._outlines:
            self._outlines[key] = self._outline(turns)
        outline = self._outlines[key]
        # The outline has the routing of the first state that went this way.
        if len(outline.turns.steps) < len(turns.steps):
            turns = turns.first_for(outline.job)
        return evolve(outline, turns=turns, job=evolve(outline.job, state=state))

    def plan_or_refuse(self, state: object) -> Plan | OllayaError:
        """Plan one state, or return an error if it is not text, an object or a list."""
        return self.plan(state) if isinstance(state, str | dict | list) else bad_state(state)

    def plan_many(self, states: Sequence[object]) -> list[Plan | OllayaError]:
        """Plan the states of one batch. Raise if its reply would be too large."""
        plans = list(map(self.plan_or_refuse, states))
        for outline in self._outlines.values():
            if len(states) > (most := most_states(outline.job.questions)):
                message = f"with these questions a batch takes at most {most:,} states"
                raise InvalidRequest.of(Issue(("states",), message, "too_long"))
        return plans

    def _outline(self, turns: Turns) -> Plan:
        if not (questions := self._questions or turns.steps[0].model.questions):
            raise InvalidRequest.of(Issue(("questions",), "Field required", "missing"))
        job = Job("", "", questions, self._images, via=self._via)
        plan = plan_step(self._asked, turns.first_for(job), self._options, job)
        if self._images:
            open_images(self._images)
        return evolve(plan, order=[q.id for q in questions]) if turns.combines_answers else plan


def plan_step(
    asked: StoredModel,
    turns: Turns,
    options: AnswerOptions,
    job: Job,
    earlier: Decided | None = None,
) -> Plan:
    """Return the plan that puts the job's state, images and questions to the first step's model."""
    model = turns.steps[0].model
    if len(job.images) > model.max_images:
        most = f"at most {model.max_images}" if model.max_images else "no"
        raise InvalidRequest.of(Issue((), f"{model.name} takes {most} images"))
    default_overflow, default_text = _default_modes(model, job.questions)
    overflow = options.overflow or default_overflow
    answered = earlier.decision.answers if earlier else {}
    own = Job(
        model=str(model.name),
        state=job.state,
        questions=job.questions,
        images=job.images,
        # Whoever set `keep_end` on the model has chosen to lose a state's start.
        may_truncate=options.may_truncate or overflow is Overflow.KEEP_END,
        overflow=overflow,
        text=options.text or default_text,
        # The last model must take the questions that have no answer yet.
        may_decline=[q.id for q in job.questions if turns.has_more or q.id in answered],
        via=job.via,
    )
    return Plan(asked, turns, options, own, model.unanswerable(job.questions), earlier=earlier)


def _default_modes(model: StoredModel, questions: Sequence[Question]) -> tuple[Overflow, TextMode]:
    """Return the model's own, unless a question looks for hidden text and must read it all."""
    if not any(map(looks_for_hidden_text, questions)):
        return model.overflow, model.text_mode
    overflow = Overflow.WINDOWS if model.overflow is Overflow.SELECT else model.overflow
    return overflow, model.text_mode if model.parameters.text else TextMode.RAW


def most_states(questions: Sequence[Question]) -> int:
    """Return how many states a batch with these questions may have.

    Each answer repeats its question's id and labels, and the reply must stay in bounds.
    """
    size = sum(
        len(q.id) + len(as_text(q.options) if q.type == "score" else "".join(q.options))
        for q in questions
    )
    options = sum(len(question.options) for question in questions)
    return max(1, min(limits.BATCH_OPTIONS // options, limits.BATCH_LABEL_CHARACTERS // (size + 1)))


def by_model(plans: Mapping[int, object]) -> list[dict[int, Plan]]:
    """Return the plans among these, grouped by the model that answers, under the same keys."""
    groups: dict[str, dict[int, Plan]] = {}
    for index, plan in plans.items():
        if isinstance(plan, Plan):
            groups.setdefault(plan.job.model, {})[index] = plan
    return list(groups.values())
