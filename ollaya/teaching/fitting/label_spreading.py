"""Label spreading: carries a few labels over a graph of each text's nearest neighbours.

A kernel ridge fit on the labels gives every text first probabilities. These are then mixed with its
neighbours', while the classes are nudged towards their prior.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.taught.landmarks import Floats
from ollaya.teaching.fitting.link import Indexes

_NEIGHBOURS = 12
_TEXTS_AT_ONCE = 512
_PENALTY = 0.1
_SCORE_SCALE = 25
_STEPS = 6
_NEIGHBOURS_SHARE = 0.7
_MOST_PSEUDO_COUNTS = 5


class Graph(NamedTuple):
    """Each text's nearest others, the nearest first. Both arrays are [texts, neighbours]."""

    neighbours: Indexes
    # They add up to 1. A neighbour that has the text among its own counts twice.
    weights: Floats


class Seeds(NamedTuple):
    """The texts whose answer to one question is taken as given."""

    indexes: Indexes
    # [seeds, options]: each option's share of the text's labels.
    targets: Floats
    # [texts, seeds]
    similarities: Floats

    def where(self, kept: Sequence[bool] | Floats) -> "Seeds":
        places = np.flatnonzero(kept)
        return Seeds(self.indexes[places], self.targets[places], self.similarities[:, places])


def neighbour_graph(vectors: Floats) -> Graph:
    count = min(_NEIGHBOURS, len(vectors) - 1)
    neighbours = np.empty((len(vectors), count), np.intp)
    for start in range(0, len(vectors), _TEXTS_AT_ONCE):
        block = slice(start, start + _TEXTS_AT_ONCE)
        distances = -vectors[block] @ vectors.T
        np.fill_diagonal(distances[:, start:], np.inf)
        nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
        neighbours[block] = np.take_along_axis(nearest, order, axis=1)
    is_mutual = (neighbours[neighbours] == np.arange(len(vectors))[:, None, None]).any(axis=2)
    weights = 1 + is_mutual.astype(np.float32)
    return Graph(neighbours, weights / weights.sum(axis=1, keepdims=True))


def class_prior(targets: Floats) -> Floats:
    """Return each option's likely share of all rows, from the labels of some ordinary ones.

    With many options a sample says little, so each also gets a few pseudo-counts.
    """
    counts = targets.sum(axis=0) + min(_MOST_PSEUDO_COUNTS, targets.shape[1] / 4)
    return np.asarray(counts / counts.sum(), np.float32)


def spread(seeds: Seeds, graph: Graph, prior: Floats) -> Floats:
    """Return [texts, options]: every text's probabilities."""
    among_seeds = seeds.similarities[seeds.indexes] + _PENALTY * np.eye(len(seeds.indexes))
    weights = np.linalg.solve(among_seeds, seeds.targets - prior).astype(np.float32)
    first = np.exp(log_softmax(_SCORE_SCALE * (seeds.similarities @ weights + prior)))
    first = first.astype(np.float32)
    first[seeds.indexes] = seeds.targets
    current = first
    for _ in range(_STEPS):
        around = (graph.weights[:, None, :] @ current[graph.neighbours])[:, 0]
        current = (1 - _NEIGHBOURS_SHARE) * first + _NEIGHBOURS_SHARE * around
        current *= prior / (current.mean(axis=0) + 1e-9)
        current /= current.sum(axis=1, keepdims=True)
        current[seeds.indexes] = seeds.targets
    return current
