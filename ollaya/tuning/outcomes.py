"""A model's answers to a file's rows."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from attrs import frozen

from ollaya.deciding.local import LocalModel
from ollaya.decision.answers import confidence
from ollaya.decision.questions import Question
from ollaya.decision.requests import DecideRequest
from ollaya.errors import InvalidInput, InvalidRequest
from ollaya.store.model import Model
from ollaya.store.store import Store
from ollaya.tuning.examples import Example

# Told what is being done, how many rows are done, and of how many.
Tick = Callable[[str, int, int], None]


@frozen
class Outcome:
    example: Example
    question: Question
    probabilities: Sequence[float]
    logits: Sequence[float] = ()
    # Of the whole row, whose questions were asked together.
    seconds: float = 0.0
    state_truncated: bool = False

    @property
    def label(self) -> int:
        return self.example.labels[self.question.id]

    @property
    def answer(self) -> int:
        return max(range(len(self.probabilities)), key=self.probabilities.__getitem__)

    @property
    def confidence(self) -> float:
        """As the API rounds it. For a noul it is the distance of `noul` from 0.5, doubled."""
        return confidence(self.probabilities)

    def name(self, option: int) -> str:
        return list(self.question.options)[option]


def ask(model: LocalModel, examples: Sequence[Example], tick: Tick) -> list[Outcome]:
    outcomes = []
    for done, example in enumerate(examples, 1):
        request = DecideRequest(
            model=str(model.model.name),
            state=example.state,
            questions=example.questions,
            overflow=example.overflow,
        )
        try:
            decided = model.decide(request)
        except InvalidRequest as error:
            raise InvalidInput(f"line {example.line}: {error}") from None
        evaluation, shares = decided.evaluation, decided.probabilities
        outcomes += [
            Outcome(
                example,
                question,
                probabilities,
                reading.logits,
                evaluation.nanoseconds / 1e9,
                evaluation.state_truncated,
            )
            for question, reading, probabilities in zip(
                example.questions, evaluation.readings, shares, strict=True
            )
        ]
        tick(str(model.model.name), done, len(examples))
    return outcomes


def ask_stored(
    store: Store, model: Model, examples: Sequence[Example], tick: Tick
) -> list[Outcome]:
    with closing(LocalModel(store, str(model.name))) as loaded:
        return ask(loaded, examples, tick)


def by_question(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """By id, with the type added where rows use one id for questions of several types."""
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault((outcome.question.id, outcome.question.type), []).append(outcome)
    ids = [question for question, _ in groups]
    return {
        q if ids.count(q) == 1 else f"{q} ({kind})": group for (q, kind), group in groups.items()
    }
