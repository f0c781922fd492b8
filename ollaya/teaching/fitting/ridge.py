"""Fits a question's head by kernel ridge regression.

Ridge gives each row's leave-one-out scores in closed form, with its near-copies left out too. The
penalty and the link are chosen on those.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.layouts.taught.landmarks import Floats, KernelHead
from ollaya.teaching.fitting.link import Indexes, LinkFitter, stratified_folds
from ollaya.util.blocks import blocks

PENALTIES = (5.0, 1.0, 0.2, 0.02)
_ROWS_AT_ONCE = 2048


class Problem(NamedTuple):
    """The training matrix: a row for each labelled text, then one for each option's name."""

    # [texts, landmarks], and which of those texts are the rows.
    kernel: Floats
    rows: Indexes
    # The landmarks that are among the rows: their columns in `kernel`, and their places in `rows`.
    columns: Indexes
    landmark_rows: Indexes
    # [rows, options]: each option's share of the text's labels.
    targets: Floats
    # How many rows, from the first, are labelled texts. Only those are predicted.
    labelled: int
    # Whether the options are a score's levels.
    ordered: bool
    # [labelled]: rows with the same number are near-copies.
    groups: Indexes


class HeadFit(NamedTuple):
    """A head, and how it does on rows that it was fitted without."""

    head: KernelHead
    penalty: float
    # Each row's probabilities, from a fit without it and from choices made on other folds.
    held_out: Floats
    folds: Indexes
    # Each row's best score, from a fit without it.
    best_scores: Floats


def fit_head(problem: Problem, seed: int) -> HeadFit:
    labelled = problem.labelled
    landmarks = problem.kernel.shape[1]
    options = problem.targets.shape[1]
    kernel = problem.kernel
    if len(problem.columns) < landmarks:
        kernel = kernel[:, problem.columns]
    targets = problem.targets[:labelled]
    prior = targets.mean(axis=0)
    ridge = Ridge(kernel, problem.landmark_rows, problem.targets - prior, problem.rows)
    groups = members_of(problem.groups)
    candidates = [ridge.leave_one_out(penalty, groups)[:labelled] + prior for penalty in PENALTIES]
    shuffled, folds = stratified_folds(targets, problem.groups, seed)
    linker = LinkFitter(candidates, targets, prior, problem.ordered)
    best, link, held_out = linker.cross_validate(shuffled, folds)
    weights = np.zeros((landmarks, options))
    weights[problem.columns] = ridge.weights(PENALTIES[best])
    head = KernelHead(weights, prior, link)
    return HeadFit(head, PENALTIES[best], held_out, folds, candidates[best].max(axis=1))


class NystromFeatures(NamedTuple):
    """Orthogonal features whose dot products approximate the kernel."""

    # Each feature's sum of squares.
    eigenvalues: Floats
    # [landmarks, features]: it turns a row of the kernel into features.
    basis: Floats
    # [rows, features]
    features: Floats


def nystrom_features(
    kernel: Floats, landmark_rows: Indexes, rows: Indexes | None = None
) -> NystromFeatures:
    """Return the features of these rows of the kernel, or of all."""
    rows = np.arange(len(kernel)) if rows is None else rows
    # The rows are read a block at a time, as a copy would add to the eigensolver's large workspace.
    values, axes = np.linalg.eigh(kernel[rows[landmark_rows]])
    # What is left in the smallest directions is rounding.
    kept = values > 1e-3
    values = values[kept]
    basis = axes[:, kept] / np.sqrt(values)
    if len(landmark_rows) < len(rows):
        parts = (kernel[rows[block]] @ basis for block in blocks(len(rows), _ROWS_AT_ONCE))
        values, rotation = np.linalg.eigh(np.asarray(sum(part.T @ part for part in parts)))
        basis = basis @ rotation
    features = np.empty((len(rows), len(values)), kernel.dtype)
    for block in blocks(len(rows), _ROWS_AT_ONCE):
        features[block] = kernel[rows[block]] @ basis
    return NystromFeatures(values, basis, features)


class Ridge:
    """Kernel ridge regression. One eigendecomposition serves every penalty."""

    def __init__(
        self, kernel: Floats, landmark_rows: Indexes, targets: Floats, rows: Indexes | None = None
    ) -> None:
        found = nystrom_features(kernel, landmark_rows, rows)
        self._eigenvalues, self._basis, self._features = found
        self._targets = targets.astype(np.float32)
        self._moments = self._features.T @ self._targets

    def weights(self, penalty: float) -> Floats:
        """Return [landmarks, options]."""
        return np.asarray(self._basis @ (self._moments / (self._eigenvalues + penalty)[:, None]))

    def leave_one_out(self, penalty: float, groups: Sequence[Indexes]) -> Floats:
        """Return each row's scores from a fit without it, or without its whole group."""
        inverse = 1 / (self._eigenvalues + penalty)
        errors = self._targets - self._features @ (self._moments * inverse[:, None])
        leverage = np.einsum("rf,rf,f->r", self._features, self._features, inverse)
        held_out = errors / (1 - leverage)[:, None]
        for rows in groups:
            own = self._features[rows] * np.sqrt(inverse, dtype=np.float64)
            # Both solve (I - own @ own.T) x = errors, each in the smaller of the two spaces.
            if len(rows) <= len(inverse):
                held_out[rows] = np.linalg.solve(np.eye(len(rows)) - own @ own.T, errors[rows])
            else:
                inner = np.linalg.solve(np.eye(len(inverse)) - own.T @ own, own.T @ errors[rows])
                held_out[rows] = errors[rows] + own @ inner
        return np.asarray(self._targets - held_out)


def members_of(groups: Indexes) -> list[Indexes]:
    """Return the rows of each group that has several."""
    order = np.argsort(groups, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return [run for run in runs if len(run) > 1]
