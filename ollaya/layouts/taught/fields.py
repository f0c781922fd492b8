"""The plain values of `taught-kernel-v2`: its fitted fields, and its heads' inputs and outputs.

The daemon reads this file, so it imports no numpy. The arrays are in the model's heads layer.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from attrs import Factory, frozen

from ollaya.core.jobs import Logits


@frozen(kw_only=True)
class Gate:
    """When a state takes the fast path: its token mean answers, and the encoder does not run."""

    sharpness: float
    # To the nearest landmark.
    least_cosine: float
    # Of the winner, for every question.
    least_probability: float
    most_tokens: int


@frozen(kw_only=True)
class NumberRange:
    """The values of one number that are near enough to those that were taught."""

    low: float
    high: float
    # Whether every taught row had it.
    is_required: bool

    def holds(self, value: float | None) -> bool:
        return not self.is_required if value is None else self.low <= value <= self.high


@frozen(kw_only=True)
class Scope:
    """The states that one question is answered about."""

    # Familiarity is the cosine to the nearest landmark, plus this times the head's best score.
    score_weight: float = 0.0
    least_familiarity: float = -1.0
    # Of the numbers that the answer depends on, by their keys.
    ranges: dict[str, NumberRange] = Factory(dict)
    # A catch-all option that wins for a declined state.
    declines_to: int | None = None

    def holds(self, cosine: float, score: float, numbers: Mapping[str, float]) -> bool:
        is_familiar = cosine + self.score_weight * score >= self.least_familiarity
        return is_familiar and all(own.holds(numbers.get(k)) for k, own in self.ranges.items())


@frozen(kw_only=True)
class NearMissCheck:
    """When a question's catch-all wins, as the judge finds that a state asks for something else."""

    catch_all: int
    least_evidence: float


@frozen(kw_only=True)
class KernelFields:
    """The fitted fields of `taught-kernel-v2`. Each dictionary is by question id."""

    # How fast similarity falls with the cosine.
    sharpness: float
    # How many of the landmarks, from the last, had no label.
    unlabelled_landmarks: int = 0
    thresholds: dict[str, float] = Factory(dict)
    scopes: dict[str, Scope] = Factory(dict)
    # For each option.
    cues: dict[str, list[dict[str, float]]] = Factory(dict)
    near_misses: dict[str, NearMissCheck] = Factory(dict)
    # None for a model without a fast path.
    quick: Gate | None = None
    # The keys of the numbers and words that its trees read, in order.
    number_keys: list[str] = Factory(list)
    # Whether those are all that it reads, so that the encoder does not run.
    is_numbers_only: bool = False


class StateFeatures(NamedTuple):
    """What the readers made of one state."""

    text: str
    # Its embedding, or for the fast path its token mean. Empty if only numbers are read.
    vector: Sequence[float]
    # The ids of the taught questions that are asked, each with any answer of the base's.
    asked: Mapping[str, Logits | None]
    numbers: Mapping[str, float] = {}
    # Its likeness in spelling to the landmarks, if the fast path has found that already.
    spelling: Any = None


class KeptRow(NamedTuple):
    """A taught row whose words the model keeps, for the judge to compare states with."""

    landmark: int
    option: int
    text: str


class Unchecked(NamedTuple):
    """What the judge needs to check that a state asks for its winning option."""

    # The option's taught rows that are most like the state.
    nearest_rows: Sequence[str]
    # The head's best score.
    score: float


class StateAnswers(NamedTuple):
    """What the heads say of one state. Each dictionary is by the id of the taught question."""

    # In the order of its options. Those of a declined state are not yet flat.
    logits: dict[str, Logits]
    # To the nearest landmark.
    cosine: float = 1.0
    was_taught: bool = False
    unchecked: Mapping[str, Unchecked] = {}
