"""Strategies, which say which models get a turn at a state."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from attrs import frozen

from ollaya.core.jobs import Job
from ollaya.core.modes import TextMode
from ollaya.core.questions import Content, Question
from ollaya.core.results import Routing
from ollaya.models import resolve
from ollaya.models.languages import (
    MULTILINGUAL,
    Route,
    route_as_cleaned,
    route_by_questions,
    route_by_script,
)
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import Router, StoredModel
from ollaya.util.errors import UnsupportedModel


class Step(NamedTuple):
    """One model's turn at a state."""

    # It is no router.
    model: StoredModel
    routing: Routing | None = None


class Asking(NamedTuple):
    """What a strategy knows of a request."""

    store: ModelStore
    questions: Sequence[Question]
    text: TextMode | None


class Turns(Protocol):
    """The steps that a strategy gives one state. It is a plain value, so it can wait in a queue."""

    @property
    def steps(self) -> Sequence[Step]:
        """This step, and those that may follow it."""

    @property
    def has_more(self) -> bool:
        """Whether a later step may take the questions that this one leaves open."""

    @property
    def combines_answers(self) -> bool:
        """Whether the answers may come from several models, so that each names its own."""

    def first_for(self, job: Job) -> "Turns":
        """Return the turns from the step that gets the job first."""

    def next_for(self, open_job: Job, *, needs_answer: bool) -> "Turns | None":
        """Return the turns from the step that gets these open questions, if any does.

        With `needs_answer`, some of them have no answer at all yet.
        """


@frozen
class OneTurn:
    """One model answers everything."""

    steps: Sequence[Step]

    has_more = False
    combines_answers = False

    def first_for(self, job: Job) -> Turns:
        return self

    def next_for(self, open_job: Job, *, needs_answer: bool) -> None:
        return None


@frozen
class TurnsInOrder:
    """Each model gets the questions that those before it left open, if it can take any."""

    steps: Sequence[Step]

    combines_answers = True

    @property
    def has_more(self) -> bool:
        return len(self.steps) > 1

    def first_for(self, job: Job) -> Turns:
        # If no step is of use, the last one says why.
        return TurnsInOrder(_from_first_of_use(self.steps, job) or self.steps[-1:])

    def next_for(self, open_job: Job, *, needs_answer: bool) -> Turns | None:
        later = _from_first_of_use(self.steps[1:], open_job)
        if needs_answer and not later:
            later = self.steps[-1:]
        return TurnsInOrder(later) if later else None


def _from_first_of_use(steps: Sequence[Step], job: Job) -> Sequence[Step]:
    """Return the steps from the first whose model can answer some of the job."""
    for index, (model, _) in enumerate(steps):
        if len(job.images) <= model.max_images and any(map(model.can_answer, job.questions)):
            return steps[index:]
    return []


class Strategy(Protocol):
    """Chooses the models for a state."""

    def turns(self, state: Content) -> Turns: ...


class Direct:
    """The model that was asked answers everything."""

    def __init__(self, model: StoredModel) -> None:
        self._turns = OneTurn([Step(model)])

    def turns(self, state: Content) -> Turns:
        return self._turns


class ByScript:
    """One target answers everything, chosen by the language of the state and the questions."""

    def __init__(self, model: StoredModel, router: Router, asking: Asking) -> None:
        self._model = model
        self._router = router
        self._asking = asking
        self._targets: dict[str, StoredModel] = {}

    def turns(self, state: Content) -> Turns:
        is_raw = self._asking.text is TextMode.RAW
        found = route_by_script(state) if is_raw else route_as_cleaned(state)
        if found.key != MULTILINGUAL:
            found = self._route_of_questions or found
        wanted = self._router.unknown_words if found.has_unknown_words else found.key
        key = wanted if wanted and wanted in self._router.routes else self._router.default
        if key not in self._targets:
            self._targets[key] = resolve.target(self._asking.store, self._model, key)
        target = self._targets[key]
        routing = Routing(
            router=str(self._model.name), model=str(target.name), route=key, reason=found.reason
        )
        return OneTurn([Step(target, routing)])

    @cached_property
    def _route_of_questions(self) -> Route | None:
        return route_by_questions(self._asking.questions)


class Cascade:
    """A model and then each of its fallbacks, any of which may be a router."""

    def __init__(self, model: StoredModel, asking: Asking) -> None:
        self._stages = [_of_one_stage(stage, asking) for stage in asking.store.stages(model)]

    def turns(self, state: Content) -> Turns:
        return TurnsInOrder([step for stage in self._stages for step in stage.turns(state).steps])


# By the router layer's `strategy`.
STRATEGIES: dict[str, Callable[[StoredModel, Router, Asking], Strategy]] = {"script": ByScript}


def strategy_of(model: StoredModel, asking: Asking) -> Strategy:
    return Cascade(model, asking) if model.fallback else _of_one_stage(model, asking)


def require_known_strategy(model: StoredModel) -> None:
    if model.router and model.router.strategy not in STRATEGIES:
        known = " or ".join(map(repr, STRATEGIES))
        raise UnsupportedModel(f"{model.name} routes by a strategy other than {known}")


def _of_one_stage(model: StoredModel, asking: Asking) -> Strategy:
    require_known_strategy(model)
    if not model.router:
        return Direct(model)
    return STRATEGIES[model.router.strategy](model, model.router, asking)
