"""Fits bagged decision trees on a state's numbers, which find thresholds as a kernel cannot."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ollaya.layouts.taught.fields import NumberRange
from ollaya.layouts.taught.landmarks import Floats
from ollaya.layouts.taught.numbers import WORD
from ollaya.layouts.taught.stack import MISSING, Forest, number_matrix
from ollaya.teaching.fitting.link import Indexes
from ollaya.util.blocks import blocks

_TREES = 48
_DEPTH = 7
_MOST_ROWS_A_TREE = 1000
_FEWEST_IN_A_LEAF = 2
_ROWS_AT_ONCE = 512
# A number is read if this share of the rows have it, and a word if that share differ in it.
_LEAST_NUMBER_SHARE = 0.2
_LEAST_WORD_SHARE = 0.05
_MOST_NUMBERS = 32
_MOST_WORDS = 24
# An answer depends on a number whose splits did this share of the trees' work.
_LEAST_IMPORTANCE = 0.05
# How far beyond the taught values a number may be, as a share of their span.
_LEEWAY = 0.5


class ForestFit(NamedTuple):
    """One question's trees."""

    forest: Forest
    # Each row's probabilities, from the trees that did not draw it.
    held_out: Floats
    # Of the numbers that its answers depend on, by their keys.
    ranges: dict[str, NumberRange]


def keys_in(states: Sequence[Mapping[str, float]]) -> tuple[list[str], list[str]]:
    """Return the keys of the numbers, and of the words, that these states have in common."""
    counts = Counter(key for features in states for key in features)
    numbers: dict[bytes, str] = {}
    words = []
    for key, count in counts.most_common():
        share = count / len(states)
        if key.startswith(WORD):
            words += [key] if _LEAST_WORD_SHARE <= share <= 1 - _LEAST_WORD_SHARE else []
        elif share >= _LEAST_NUMBER_SHARE and len(numbers) < _MOST_NUMBERS:
            column = number_matrix(states, [key])
            # A number that has several keys is read once.
            if column.min() < column.max():
                numbers.setdefault(column.tobytes(), key)
    return list(numbers.values()), words[:_MOST_WORDS]


def fit_forest(
    states: Sequence[Mapping[str, float]], keys: Sequence[str], targets: Floats, seed: int
) -> ForestFit:
    # A tree needs a column to read, even if it can make nothing of it.
    values = number_matrix(states, keys or [""])
    inner = 2**_DEPTH - 1
    forest = Forest(
        np.zeros((_TREES, inner), np.int32),
        np.full((_TREES, inner), np.inf),
        np.zeros((_TREES, inner + 1, targets.shape[1]), np.float16),
    )
    chance = np.random.default_rng(seed)
    gains = np.zeros(values.shape[1])
    is_out = np.ones((len(values), _TREES))
    for tree in range(_TREES):
        drawn = chance.integers(len(values), size=min(len(values), _MOST_ROWS_A_TREE))
        is_out[drawn, tree] = 0
        gains += _grow(forest, tree, values[drawn], targets[drawn])
    held_out = np.concatenate(
        [
            np.einsum("rt,rto->ro", is_out[block], forest.votes(values[block]))
            for block in blocks(len(values), _ROWS_AT_ONCE)
        ]
    )
    ranges = {
        key: _range_of(column)
        for key, column, gain in zip(keys, values.T, gains, strict=False)
        if not key.startswith(WORD) and gain > _LEAST_IMPORTANCE * gains.sum()
    }
    return ForestFit(forest, held_out / np.maximum(is_out.sum(axis=1, keepdims=True), 1), ranges)


class _Split(NamedTuple):
    column: int
    threshold: float
    # By how much it lowers the squared error, which for classes is the Gini impurity.
    gain: float


def _grow(forest: Forest, tree: int, values: Floats, targets: Floats) -> Floats:
    """Fill in one of the forest's trees, and return what each column gained."""
    inner = forest.columns.shape[1]
    gains = np.zeros(values.shape[1])
    waiting: list[tuple[int, Indexes]] = [(0, np.arange(len(values)))]
    while waiting:
        node, rows = waiting.pop()
        if node < inner and (split := _best_split(values[rows], targets[rows])):
            forest.columns[tree, node] = split.column
            forest.thresholds[tree, node] = split.threshold
            gains[split.column] += split.gain
            is_above = values[rows, split.column] > split.threshold
            waiting += (2 * node + 1, rows[~is_above]), (2 * node + 2, rows[is_above])
            continue
        # Nothing is above an infinite threshold, so these rows all reach one leaf.
        while node < inner:
            node = 2 * node + 1
        forest.shares[tree, node - inner] = targets[rows].mean(axis=0)
    return gains


def _best_split(values: Floats, targets: Floats) -> _Split | None:
    count = len(values)
    if count < 2 * _FEWEST_IN_A_LEAF or not np.ptp(targets, axis=0).any():
        return None
    order = np.argsort(values, axis=0, kind="stable")
    ordered = np.take_along_axis(values, order, axis=0)
    offsets = (targets - targets.mean(axis=0))[:, targets.any(axis=0)].astype(np.float32)
    below = np.arange(1, count)[:, None]
    gains = (offsets[order].cumsum(axis=0)[:-1] ** 2).sum(axis=2) * count / below / (count - below)
    gains *= (ordered[:-1] < ordered[1:]) & (np.minimum(below, count - below) >= _FEWEST_IN_A_LEAF)
    place, column = np.unravel_index(gains.argmax(), gains.shape)
    if gains[place, column] < 1e-6:
        return None
    threshold = float(ordered[place : place + 2, column].mean())
    return _Split(int(column), threshold, float(gains[place, column]))


def _range_of(column: Floats) -> NumberRange:
    present = column[column > MISSING]
    leeway = _LEEWAY * float(np.ptp(present))
    return NumberRange(
        low=float(present.min()) - leeway,
        high=float(present.max()) + leeway,
        is_required=len(present) == len(column),
    )
