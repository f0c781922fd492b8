"""The plain values of `taught-kernel-v1`: its fitted fields, and its heads' inputs and outputs.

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
class KernelFields:
    """The fitted fields of `taught-kernel-v1`."""

    # How fast similarity falls with the cosine.
    sharpness: float
    # A state with a lower cosine to every landmark is out of scope.
    least_cosine: float = -1.0
    # How many of the landmarks, from the last, had no label.
    unlabelled_landmarks: int = 0
    # By question id.
    thresholds: dict[str, float] = Factory(dict)
    # By question id, then for each option.
    cues: dict[str, list[dict[str, float]]] = Factory(dict)
    # None for a model without a fast path.
    quick: Gate | None = None


class StateFeatures(NamedTuple):
    """What the readers made of one state."""

    text: str
    # Its embedding, or for the fast path its token mean.
    vector: Sequence[float]
    # The ids of the taught questions that are asked, each with any logits of the base's.
    asked: Mapping[str, Sequence[float]]
    # Its likeness in spelling to the landmarks, if the fast path has found that already.
    spelling: Any = None


class StateAnswers(NamedTuple):
    """What the heads say of one state."""

    # By the id of the taught question, in the order of its options.
    logits: dict[str, Logits]
    in_scope: bool
    was_taught: bool
