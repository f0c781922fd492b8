"""Strategies, which say which model answers which questions, one step at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from ollaya.core.modes import TextMode
from ollaya.core.questions import Content, Question
from ollaya.core.results import Answer
from ollaya.models.languages import (
    MULTILINGUAL,
    Route,
    route_as_cleaned,
    route_by_questions,
    route_by_script,
)
from ollaya.models.stored import Router, StoredModel
from ollaya.util.errors import UnsupportedModel


class Step(NamedTuple):
    """One model's turn at a state."""

    # The key of one of the router's targets. None is the model that was asked.
    route: str | None = None
    reason: str = ""
    # Which of the last step's questions it is asked. None is all of them.
    question_ids: Sequence[str] | None = None


class Strategy(Protocol):
    """Says which target answers a state first, and which, if any, goes on from its answers."""

    def first(self, state: Content) -> Step: ...

    def after(self, step: Step, answers: Mapping[str, Answer]) -> Step | None:
        """Return the step that follows one with these answers, or None if they stand."""


class Direct:
    """The model that was asked answers everything."""

    def first(self, state: Content) -> Step:
        return Step()

    def after(self, step: Step, answers: Mapping[str, Answer]) -> Step | None:
        return None


class ByScript(Direct):
    """One target answers everything, chosen by the language of the state and the questions."""

    def __init__(
        self, router: Router, questions: Sequence[Question], text: TextMode | None
    ) -> None:
        self._router, self._questions, self._is_raw = router, questions, text is TextMode.RAW

    def first(self, state: Content) -> Step:
        found = route_by_script(state) if self._is_raw else route_as_cleaned(state)
        if found.key != MULTILINGUAL:
            found = self._route_of_questions or found
        key = self._router.unknown_words if found.has_unknown_words else found.key
        return Step(key if key in self._router.routes else self._router.default, found.reason)

    @cached_property
    def _route_of_questions(self) -> Route | None:
        return route_by_questions(self._questions)


# By the router layer's `strategy`. Each is given the request's questions and its `text`.
STRATEGIES: dict[str, Callable[[Router, Sequence[Question], TextMode | None], Strategy]] = {
    "script": ByScript
}


def strategy_of(
    model: StoredModel, questions: Sequence[Question] = (), text: TextMode | None = None
) -> Strategy:
    """Return the model's strategy. Raise `UnsupportedModel` for one that is not known."""
    if not model.router:
        return Direct()
    if model.router.strategy not in STRATEGIES:
        known = " or ".join(map(repr, STRATEGIES))
        raise UnsupportedModel(f"{model.name} routes by a strategy other than {known}")
    return STRATEGIES[model.router.strategy](model.router, questions, text)
