"""A model's answers to a file's rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from attrs import frozen

from ollaya.core.answers import shown_confidence
from ollaya.core.levels import option_names
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.questions import Question
from ollaya.core.requests import DecideRequest
from ollaya.core.results import Abstain
from ollaya.core.winner import winner
from ollaya.datasets.examples import Example
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.batches import batches
from ollaya.pipeline.local import LocalModel
from ollaya.pipeline.plan import Decided, Plan
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput, InvalidRequest, OllayaError


@frozen
class EvalOptions:
    """How a model is asked when it is measured. None leaves a setting to the model."""

    overflow: Overflow | None = None
    min_confidence: float | None = None
    text: TextMode | None = None


_AS_THE_MODEL_HAS_IT = EvalOptions()


@frozen
class Outcome:
    """A model's answer to one question about one row."""

    example: Example
    question: Question
    probabilities: Sequence[float]
    logits: Sequence[float] = ()
    # The row's share of its batch's time, with all its questions.
    seconds: float = 0.0
    state_truncated: bool = False
    abstain: Abstain | None = None
    was_taught: bool = False
    state_cleaned: Sequence[str] = ()
    # In a cascade: the model that answered, and the first one's answer if this replaced it.
    model: str | None = None
    replaced: "Outcome | None" = None

    @property
    def label(self) -> int:
        return self.example.labels[self.question.id]

    @property
    def answer(self) -> int:
        return winner(self.probabilities)

    @property
    def is_right(self) -> bool:
        return self.answer == self.example.labels.get(self.question.id)

    @property
    def confidence(self) -> float:
        return shown_confidence(self.question.type, self.probabilities)

    def name(self, option: int) -> str:
        return option_names(self.question)[option]


def ask(
    model: LocalModel,
    examples: Sequence[Example],
    progress: Progress,
    options: EvalOptions = _AS_THE_MODEL_HAS_IT,
) -> list[Outcome]:
    return list(each_outcome(model, examples, progress, options))


def each_outcome(
    model: LocalModel,
    examples: Sequence[Example],
    progress: Progress,
    options: EvalOptions = _AS_THE_MODEL_HAS_IT,
) -> Iterator[Outcome]:
    """Yield the outcomes as they come. An error is raised after the rest of its batch."""

    def planned(example: Example) -> Plan | OllayaError:
        request = DecideRequest(
            model=str(model.model.name),
            questions=example.questions,
            images=example.images,
            overflow=options.overflow,
            min_confidence=options.min_confidence,
            text=options.text,
        )
        try:
            return model.planner(request).plan(example.state)
        except InvalidRequest as error:
            return error

    done = 0
    for batch in batches(examples, lambda example: example.size):
        errors: list[OllayaError] = []
        for example, result in zip(batch, model.carry_out(list(map(planned, batch))), strict=True):
            if isinstance(result, InvalidRequest):
                errors.append(InvalidInput(f"{example.where}: {result}"))
            elif isinstance(result, OllayaError):
                errors.append(result)
            elif result.outage:
                # These are not the answers that the cascade gives when it is whole.
                errors.append(result.outage)
            else:
                yield from (_outcome(example, question, result) for question in example.questions)
        if errors:
            raise errors[0]
        done += len(batch)
        progress.count(str(model.model.name), done, len(examples))


def _outcome(example: Example, question: Question, decided: Decided) -> Outcome:
    decision = decided.decision
    first = decided.first_stage
    answer = decision.answers[question.id]
    earlier = first and first.decision.answers.get(question.id)
    return Outcome(
        example,
        question,
        decided.probabilities[question.id],
        decided.logits[question.id],
        decision.eval_duration / 1e9,
        decision.state_truncated,
        answer.abstain,
        decided.was_taught,
        decision.state_cleaned,
        answer.model,
        _outcome(example, question, first) if first and earlier and earlier != answer else None,
    )


def ask_stored(
    store: ModelStore,
    model: StoredModel,
    examples: Sequence[Example],
    progress: Progress,
    options: EvalOptions = _AS_THE_MODEL_HAS_IT,
) -> list[Outcome]:
    with closing(LocalModel(store, model)) as loaded:
        return ask(loaded, examples, progress, options)


def by_question(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """Group outcomes by question id, with the type added where one id has several types."""
    groups: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault((outcome.question.id, outcome.question.type), []).append(outcome)
    ids = [question for question, _ in groups]
    return {
        q if ids.count(q) == 1 else f"{q} ({kind})": group for (q, kind), group in groups.items()
    }
