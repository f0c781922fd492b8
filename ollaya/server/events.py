"""The record of one request to decide. The metrics and the activity are two views of it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, Self

from ollaya.core import levels
from ollaya.core.jobs import RawResult
from ollaya.core.results import Decision
from ollaya.core.winner import best_option
from ollaya.util.errors import OllayaError


class Evaluation(NamedTuple):
    """One model's turn at one state."""

    model: str
    # "ok", or an error's code.
    outcome: str
    # In the model. None after an error.
    seconds: float | None

    @classmethod
    def of(cls, model: str, result: RawResult | OllayaError) -> Self:
        if isinstance(result, OllayaError):
            return cls(model, result.code, None)
        return cls(model, "ok", result.nanoseconds / 1e9)


class Tally(NamedTuple):
    """What came of a request's states."""

    decisions: int
    errors: int
    # By question id and type: how often each answer was given, where None is an abstention.
    answers: dict[tuple[str, str], Counter[str | None]]

    @classmethod
    def of(cls, results: Sequence[object]) -> Self:
        decisions = [each for each in results if isinstance(each, Decision)]
        answers: dict[tuple[str, str], Counter[str | None]] = {}
        for decision in decisions:
            for key, answer in decision.answers.items():
                given = None if answer.abstain else levels.shown(answer, best_option(answer))
                if (key, answer.type) not in answers:
                    answers[key, answer.type] = Counter()
                answers[key, answer.type][given] += 1
        return cls(len(decisions), len(results) - len(decisions), answers)


class DecideEvent(NamedTuple):
    """One request, once it has ended."""

    # The model that it named.
    asked: str
    # None for a draft, and for a request whose client left.
    tally: Tally | None
    # Without any wait for a load.
    seconds: float
    # Since 1970.
    ended_at: float
    evaluations: Sequence[Evaluation] = ()
