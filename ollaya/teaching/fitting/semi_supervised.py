"""Fits a head on labelled and unlabelled texts. Label spreading gives the latter pseudo-labels."""

import numpy as np

from ollaya.layouts.taught.landmarks import Floats, KernelHead
from ollaya.teaching.fitting.kernel import Mask
from ollaya.teaching.fitting.label_spreading import Seeds, class_prior, neighbour_graph, spread
from ollaya.teaching.fitting.link import FOLDS, Indexes, LinkFitter, stratified_folds
from ollaya.teaching.fitting.ridge import HeadFit, nystrom_features

_PENALTY = 0.2
# What a pseudo-label counts beside a label.
_PSEUDO_WEIGHT = 0.15
# With nothing to calibrate on, a model is at most about this sure.
_UNMEASURED_TRUST = 0.7
_STANDARD_ERRORS = 1.5


class SemiSupervised:
    """Holds what all questions share: the texts' neighbour graph, and their Nyström features."""

    def __init__(self, embeddings: Floats, kernel: Floats, landmark_indexes: Indexes) -> None:
        self._graph = neighbour_graph(embeddings)
        found = nystrom_features(kernel, landmark_indexes)
        self._eigenvalues, self._basis, self._features = found

    def fit(
        self,
        seeds: Seeds,
        is_random_sample: Mask,
        groups: Indexes,
        seed: int,
        *,
        ordered: bool,
        measure: bool,
    ) -> tuple[HeadFit, Indexes]:
        """Return the head, and every text's pseudo-label. Only `measure` holds rows out.

        The labelled texts come first in `seeds`, and the two arrays have an item for each of them.
        """
        labelled = len(groups)
        targets = seeds.targets[:labelled]
        prior = class_prior(targets[is_random_sample])
        solution, spread_labels = self._solve(seeds, prior)
        if measure:
            shuffled, folds = stratified_folds(targets, groups, seed)
            scores: Floats = np.empty(targets.shape)
            for fold in range(FOLDS):
                is_out = np.pad(folds == fold, (0, len(seeds.indexes) - labelled))
                own_prior = class_prior(targets[is_random_sample & (folds != fold)])
                own, _ = self._solve(seeds.where(~is_out), own_prior)
                scores[folds == fold] = self._features[seeds.indexes[is_out]] @ own + own_prior
            linker = LinkFitter([scores], targets, prior, ordered)
            _, link, held_out = linker.cross_validate(shuffled, folds)
        else:
            smoothed = _UNMEASURED_TRUST * spread_labels + (1 - _UNMEASURED_TRUST) * prior
            linker = LinkFitter([self._features @ solution + prior], smoothed, prior, ordered)
            _, link = linker.choose(np.arange(len(spread_labels)))
            held_out = np.empty((0, len(prior)))
            scores = held_out
            folds = np.empty(0, np.intp)
        head = KernelHead(self._basis @ solution, prior, link)
        head_fit = HeadFit(head, _PENALTY, held_out, folds, scores.max(axis=1))
        return head_fit, spread_labels.argmax(axis=1)

    def _solve(self, seeds: Seeds, prior: Floats) -> tuple[Floats, Floats]:
        """Return the features' weights, and the soft pseudo-labels that they were fitted to."""
        sharpened = spread(seeds, self._graph, prior) ** 2
        sharpened /= sharpened.sum(axis=1, keepdims=True)
        weighted = _PSEUDO_WEIGHT * (sharpened - prior)
        weighted[seeds.indexes] = seeds.targets - prior
        # As if every text had a pseudo-label, and then Woodbury's correction for the seeds' weight.
        inverse = 1 / (_PSEUDO_WEIGHT * self._eigenvalues + _PENALTY)[:, None]
        solution = inverse * (self._features.T @ weighted)
        own = self._features[seeds.indexes]
        inner = np.eye(len(own)) / (1 - _PSEUDO_WEIGHT) + own @ (inverse * own.T)
        return solution - inverse * (own.T @ np.linalg.solve(inner, own @ solution)), sharpened


def is_clearly_better(one: HeadFit, other: HeadFit, targets: Floats) -> bool:
    """Whether the first is right on more held-out rows, by more than chance would explain."""
    rows = np.arange(len(targets))
    right = [targets[rows, each.held_out.argmax(axis=1)] for each in (one, other)]
    leads = right[0] - right[1]
    return bool(leads.sum() > _STANDARD_ERRORS * np.linalg.norm(leads))
