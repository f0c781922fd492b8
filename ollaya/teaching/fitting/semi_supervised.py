"""Fits a head on labelled and unlabelled texts. The spread guesses count as weak labels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.layouts.taught.landmarks import Floats, Head
from ollaya.teaching.fitting import label_spreading as spreading
from ollaya.teaching.fitting.ridge import FOLDS, Fitted, Indexes, Linker, basis_of, deal

_PENALTY, _GUESS_WEIGHT = 0.2, 0.15
# With nothing to calibrate on, a model is at most about this sure.
_UNMEASURED_TRUST = 0.7
_STANDARD_ERRORS = 1.5


class Labels(NamedTuple):
    """What is known for one question. The labelled rows come first in `known`."""

    known: spreading.Known
    # Both have an item for each labelled row: whether it is an ordinary one, and its group.
    is_ordinary: NDArray[np.bool_]
    groups: Indexes


class SpreadFitter:
    """Holds what all questions share: the texts' graph, and their features."""

    def __init__(self, vectors: Floats, similarities: Floats, landmark_indexes: Indexes) -> None:
        self._graph = spreading.graph_of(vectors)
        self._squares, self._basis, self._features = basis_of(similarities.copy(), landmark_indexes)

    def fit(
        self, labels: Labels, seed: int, *, ordered: bool, measure: bool
    ) -> tuple[Fitted, Indexes]:
        """Return the head, and every text's likeliest option. Only `measure` holds rows out."""
        known, rows = labels.known, len(labels.groups)
        wanted = known.targets[:rows]
        shares = spreading.class_shares(wanted[labels.is_ordinary])
        solution, guesses = self._solve(known, shares)
        if measure:
            shuffled, folds = deal(wanted, labels.groups, seed)
            scores = np.empty(wanted.shape)
            for fold in range(FOLDS):
                is_out = np.pad(folds == fold, (0, len(known.indexes) - rows))
                own_shares = spreading.class_shares(wanted[labels.is_ordinary & (folds != fold)])
                own, _ = self._solve(known.where(~is_out), own_shares)
                scores[folds == fold] = self._features[known.indexes[is_out]] @ own + own_shares
            linker = Linker([scores], wanted, shares, None, ordered)
            _, link, held_out = linker.cross_validate(shuffled, folds)
        else:
            doubted = _UNMEASURED_TRUST * guesses + (1 - _UNMEASURED_TRUST) * shares
            linker = Linker([self._features @ solution + shares], doubted, shares, None, ordered)
            _, link = linker.choose(np.arange(len(guesses)))
            held_out, folds = np.empty((0, len(shares))), np.empty(0, np.intp)
        head = Head(self._basis @ solution, shares, link, np.empty(0), np.empty(0))
        return Fitted(head, _PENALTY, held_out, folds), guesses.argmax(axis=1)

    def _solve(self, known: spreading.Known, shares: Floats) -> tuple[Floats, Floats]:
        """Return the features' weights, and the guesses that they were fitted to."""
        guesses = spreading.spread(known, self._graph, shares) ** 2
        guesses /= guesses.sum(axis=1, keepdims=True)
        weighted = _GUESS_WEIGHT * (guesses - shares)
        weighted[known.indexes] = known.targets - shares
        # As if all texts were guesses, and then Woodbury's correction for the known ones' weight.
        inverse = 1 / (_GUESS_WEIGHT * self._squares + _PENALTY)[:, None]
        solution = inverse * (self._features.T @ weighted)
        own = self._features[known.indexes]
        inner = np.eye(len(own)) / (1 - _GUESS_WEIGHT) + own @ (inverse * own.T)
        return solution - inverse * (own.T @ np.linalg.solve(inner, own @ solution)), guesses


def is_clearly_better(plain: Fitted, spread: Fitted, wanted: Floats) -> bool:
    """Whether the labels alone do better than with guesses, by more than chance would explain."""
    rows = np.arange(len(wanted))
    right = [wanted[rows, each.held_out.argmax(axis=1)] for each in (plain, spread)]
    leads = right[0] - right[1]
    return bool(leads.sum() > _STANDARD_ERRORS * np.linalg.norm(leads))
