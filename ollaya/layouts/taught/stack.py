"""A question's stack: it joins the encoder's head with a base and with trees on the numbers.

The base's answer is the prior. A correction, fitted to what the base got wrong, moves it as far as
the labels go. With no labels the correction is nothing, and the stack answers as the base does.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ollaya.layouts.taught.landmarks import Floats, Product, products

# A number that a state lacks is below every threshold.
MISSING = -1e31
# How much the encoder's kernel, the judge's middle layer and the base's logits count in a
# correction's kernel. They were chosen on twelve public tasks.
ENCODER_SHARE = 0.5
MIDDLE_SHARE = 0.5
LOGITS_SHARE = 0.25
_LEAST_TREE_SHARE = 0.01
_EMPTY = np.empty(0, np.float32)


class StackInputs(NamedTuple):
    """What is known of some states, with a row for each. None is what the model does not read."""

    # [states, landmarks]: the encoder's similarities, and [states, options]: its head's logits.
    kernel: Floats | None = None
    encoder_logits: Floats | None = None
    base_logits: Floats | None = None
    # [states, width]. It has zeros where the judge did not run, and no width without a judge.
    middle_means: Floats | None = None
    # [states, keys]
    numbers: Floats | None = None


class Joiner(Protocol):
    """Gives one question's logits from all that a model reads."""

    def logits(self, given: StackInputs, ordered: bool) -> Floats:
        """Return [states, options]."""


class Correction(NamedTuple):
    """A kernel ridge regression on what the base's probabilities leave of the labels."""

    # [landmarks, options]
    weights: Floats = _EMPTY
    # The mean and the spread of the base's logits, and [landmarks, options] of them scaled by that.
    base_scale: Floats = _EMPTY
    base_landmarks: Floats = _EMPTY
    # The kernel is linear in the middle means, so they need only [options, width] of weights.
    middle_centre: Floats = _EMPTY
    middle_weights: Floats = _EMPTY

    def shifts(self, given: StackInputs, product: Product) -> Floats:
        """Return [states, options]: what to add to the base's probabilities."""
        assert given.kernel is not None
        assert given.base_logits is not None
        assert given.middle_means is not None
        standardised = (centred_logits(given.base_logits) - self.base_scale[0]) / self.base_scale[1]
        alike = base_similarities(standardised, self.base_landmarks, product)
        shifts = product(ENCODER_SHARE * given.kernel + LOGITS_SHARE * alike, self.weights.T)
        if given.middle_means.size and self.middle_weights.size:
            offsets = middle_offsets(given.middle_means, self.middle_centre)
            shifts = shifts + product(offsets, self.middle_weights)
        return np.ascontiguousarray(shifts)


class Forest(NamedTuple):
    """Decision trees of one depth. Node n leads to 2n + 1 or, above its threshold, to 2n + 2."""

    # [trees, inner nodes]: the column that each reads, and its threshold.
    columns: NDArray[np.int32] = np.empty(0, np.int32)
    thresholds: Floats = _EMPTY
    # [trees, leaves, options]
    shares: Floats = _EMPTY

    def votes(self, numbers: Floats) -> Floats:
        """Return [states, trees, options]: each tree's probabilities."""
        count, inner = self.columns.shape
        trees = np.arange(count)
        states = np.arange(len(numbers))[:, None]
        nodes = np.zeros((len(numbers), count), np.intp)
        for _ in range(inner.bit_length()):
            values = numbers[states, self.columns[trees, nodes]]
            nodes = 2 * nodes + 1 + (values > self.thresholds[trees, nodes])
        return np.asarray(self.shares[trees, nodes - inner], np.float64)


class Stack(NamedTuple):
    """One question's arrays. The correction's or the forest's are empty if it has none."""

    # How much each of `stack_inputs` counts.
    link: Floats
    # Each option's share of the rows.
    prior: Floats
    correction: Correction = Correction()
    forest: Forest = Forest()

    def logits(self, given: StackInputs, ordered: bool, product: Product = products) -> Floats:
        shifts = self.correction.shifts(given, product) if self.correction.weights.size else None
        votes = None if given.numbers is None else self.forest.votes(given.numbers).mean(axis=1)
        return np.asarray(stack_inputs(given, shifts, votes, self.prior, ordered) @ self.link)


def stack_inputs(
    given: StackInputs, shifts: Floats | None, votes: Floats | None, prior: Floats, ordered: bool
) -> Floats:
    """Return [states, options, inputs]: the numbers of which a logit is a weighted sum.

    One that the model lacks is zero. `fitting/stack.py` names them in the same order.
    """
    line = np.linspace(-1, 1, len(prior)) * ordered
    inputs = [
        None if given.encoder_logits is None else centred_logits(given.encoder_logits),
        None if given.base_logits is None else centred_logits(given.base_logits),
        shifts,
        # Each row teaches every level, through the direction from the lowest to the highest.
        None if shifts is None else (shifts * line).sum(axis=1, keepdims=True) * line,
        None if votes is None else np.log(votes + _LEAST_TREE_SHARE),
        line,
        line**2,
        np.log(prior * len(prior) + 0.01),
    ]
    states = len(next(each for each in inputs if each is not None))
    stacked = np.zeros((states, len(prior), len(inputs)))
    for index, column in enumerate(inputs):
        if column is not None:
            stacked[..., index] = column
    return stacked


def centred_logits(logits: Floats) -> Floats:
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))


def middle_offsets(means: Floats, centre: Floats) -> Floats:
    """Return each mean less the centre, or zeros where the judge did not run."""
    return np.asarray((means - centre) * means.any(axis=1, keepdims=True), np.float32)


def base_similarities(logits: Floats, others: Floats, product: Product) -> Floats:
    """Return [logits, others]: a Gaussian kernel on the base model's standardised logits."""
    squares = (logits**2).sum(axis=1)[:, None] + (others**2).sum(axis=1)
    return np.asarray(np.exp(product(logits, others) - squares / 2))


def number_matrix(states: Sequence[Mapping[str, float]], keys: Sequence[str]) -> Floats:
    """Return [states, keys] of their features."""
    rows = [[features.get(key, MISSING) for key in keys] for features in states]
    return np.array(rows, np.float64).reshape(len(states), len(keys))


def widened(base_logits: Floats, options: int) -> Floats:
    """Return the logits with a column for each option that was added after the base was asked.

    The base says nothing of such an option, so it starts as a runner-up and its rows decide.
    """
    runner_up = base_logits.max(axis=1, keepdims=True) - 2
    return np.hstack([base_logits, np.tile(runner_up, options - base_logits.shape[1])])
