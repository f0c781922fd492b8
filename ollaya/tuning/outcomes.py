"""A model's answers to a file's rows."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from attrs import frozen

from ollaya.deciding.local import LocalModel
from ollaya.decision.answers import shown_confidence
from ollaya.decision.jobs import Overflow
from ollaya.decision.questions import Question
from ollaya.decision.requests import DecideRequest
from ollaya.errors import InvalidInput, InvalidRequest
from ollaya.results import Abstain
from ollaya.store.model import Model
from ollaya.store.store import Store
from ollaya.tuning.examples import Example

# Told what is being done, how many rows are done, and of how many.
Tick = Callable[[str, int, int], None]


@frozen
class Asking:
    """None leaves each to the model."""

    overflow: Overflow | None = None
    min_confidence: float | None = None


_AS_THE_MODEL_HAS_IT = Asking()


@frozen
class Outcome:
    example: Example
    question: Question
    probabilities: Sequence[float]
    logits: Sequence[float] = ()
    # Of the whole row, whose questions were asked together.
    seconds: float = 0.0
    state_truncated: bool = False
    abstain: Abstain | None = None
    was_taught: bool = False

    @property
    def label(self) -> int:
        return self.example.labels[self.question.id]

    @property
    def answer(self) -> int:
        return max(range(len(self.probabilities)), key=self.probabilities.__getitem__)

    @property
    def is_right(self) -> bool:
        return self.answer == self.example.labels.get(self.question.id)

    @property
    def confidence(self) -> float:
        return shown_confidence(self.question.type, self.probabilities)

    def name(self, option: int) -> str:
        return list(self.question.options)[option]


def ask(
    model: LocalModel,
    examples: Sequence[Example],
    tick: Tick,
    asking: Asking = _AS_THE_MODEL_HAS_IT,
) -> list[Outcome]:
    outcomes = []
    for done, example in enumerate(examples, 1):
        request = DecideRequest(
            model=str(model.model.name),
            state=example.state,
            questions=example.questions,
            images=example.images,
            overflow=asking.overflow,
            min_confidence=asking.min_confidence,
        )
        try:
            decided = model.decide(request)
        except InvalidRequest as error:
            raise InvalidInput(f"{example.where}: {error}") from None
        evaluation, shares = decided.evaluation, decided.probabilities
        outcomes += [
            Outcome(
                example,
                question,
                probabilities,
                reading.logits,
                evaluation.nanoseconds / 1e9,
                evaluation.state_truncated,
                decided.decision.answers[question.id].abstain,
                evaluation.was_taught,
            )
            for question, reading, probabilities in zip(
                example.questions, evaluation.readings, shares, strict=True
            )
        ]
        tick(str(model.model.name), done, len(examples))
    return outcomes


def ask_stored(
    store: Store,
    model: Model,
    examples: Sequence[Example],
    tick: Tick,
    asking: Asking = _AS_THE_MODEL_HAS_IT,
) -> list[Outcome]:
    with closing(LocalModel(store, model)) as loaded:
        return ask(loaded, examples, tick, asking)


def by_question(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """By id, with the type added where rows use one id for questions of several types."""
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault((outcome.question.id, outcome.question.type), []).append(outcome)
    ids = [question for question, _ in groups]
    return {
        q if ids.count(q) == 1 else f"{q} ({kind})": group for (q, kind), group in groups.items()
    }
