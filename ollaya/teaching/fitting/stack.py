"""Fits a question's stack: the correction of a base, and the link that joins all the inputs."""

from typing import NamedTuple

import numpy as np

from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.taught.landmarks import Floats, matrix_product
from ollaya.layouts.taught.stack import (
    ENCODER_SHARE,
    LOGITS_SHARE,
    MIDDLE_SHARE,
    Correction,
    Forest,
    Stack,
    StackInputs,
    base_similarities,
    centred_logits,
    middle_offsets,
    stack_inputs,
)
from ollaya.teaching.fitting.link import FOLDS, LINK_ROWS, Indexes, LinkPrior, fit_link
from ollaya.teaching.fitting.ridge import Ridge, members_of
from ollaya.teaching.fitting.trees import ForestFit
from ollaya.util.blocks import blocks

_PENALTY = 0.3
_ROWS_AT_ONCE = 2048
_PSEUDO_COUNTS = 2
# For each of `stack_inputs`: its weight before any label with a base, that without one, and how
# hard it is held there. They were chosen on the same tasks as the kernel's shares.
_LINK_PRIORS = {
    "encoder's logits": (0.0, 0.5, 10.0),
    "base's logits": (1.0, 0.0, 10.0),
    "correction": (3.5, 0.0, 1.0),
    "correction along the levels": (0.6, 0.0, 1.0),
    "trees": (0.7, 1.0, 1.0),
    "level": (0.0, 0.0, 10.0),
    "level, squared": (0.0, 0.0, 10.0),
    "option's share of the rows": (0.0, 0.0, 10.0),
}
_MONOTONE_INPUTS = 5


class StackProblem(NamedTuple):
    """One question's labelled texts. Each array has a row for each, unless it says otherwise."""

    # Its encoder's logits are from fits without the row.
    given: StackInputs
    targets: Floats
    # The landmarks that are among the rows: their columns in the kernel, and their rows.
    columns: Indexes
    landmark_rows: Indexes
    # Rows with the same number are near-copies.
    groups: Indexes
    # Empty if there are too few rows to measure. The link is then the one from before any label.
    folds: Indexes
    ordered: bool
    trees: ForestFit | None = None


def fit_stack(problem: StackProblem) -> tuple[Stack, Floats]:
    """Return the stack, and each measured row's probabilities from a fit without it."""
    given = problem.given
    targets = problem.targets
    has_base = given.base_logits is not None
    correction = Correction()
    shifts = None
    if has_base and len(problem.columns):
        correction, shifts = _fit_correction(problem)
    counts = targets.sum(axis=0) + _PSEUDO_COUNTS
    prior = counts / counts.sum()
    with_base, without_base, penalties = np.array(list(_LINK_PRIORS.values())).T
    link_prior = LinkPrior(with_base if has_base else without_base, penalties)
    trees = problem.trees
    stack = Stack(link_prior.centre, prior, correction, trees.forest if trees else Forest())
    if not len(problem.folds):
        return stack, targets[:0]

    inputs = stack_inputs(given, shifts, trees.held_out if trees else None, prior, problem.ordered)

    def link_from(rows: Indexes) -> Floats:
        rows = rows[:: 1 + len(rows) // LINK_ROWS]
        return fit_link(inputs[rows], targets[rows], _MONOTONE_INPUTS, prior=link_prior)[1]

    held_out = np.empty(targets.shape)
    for fold in range(FOLDS):
        is_out = problem.folds == fold
        held_out[is_out] = np.exp(log_softmax(inputs[is_out] @ link_from(np.flatnonzero(~is_out))))
    return stack._replace(link=link_from(np.arange(len(targets)))), held_out


def _fit_correction(problem: StackProblem) -> tuple[Correction, Floats]:
    """Return the correction, and each row's shifts from a fit without it."""
    given = problem.given
    assert given.kernel is not None
    assert given.base_logits is not None
    assert given.middle_means is not None
    own = problem.landmark_rows
    options = problem.targets.shape[1]
    base = centred_logits(given.base_logits)
    base_scale = np.stack([base.mean(axis=0), (base.std(axis=0) + 1e-3) * options**0.5])
    standardised = (base - base_scale[0]) / base_scale[1]
    was_judged = given.middle_means.any(axis=1)
    centre = given.middle_means.sum(axis=0) / max(1, was_judged.sum())
    offsets = middle_offsets(given.middle_means, centre)
    spread = float((offsets**2).sum()) / max(1, was_judged.sum())
    landmark_offsets = offsets[own] * (MIDDLE_SHARE / spread if spread else 0.0)

    kernel = ENCODER_SHARE * given.kernel[:, problem.columns]
    for block in blocks(len(kernel), _ROWS_AT_ONCE):
        alike = base_similarities(standardised[block], standardised[own], matrix_product)
        kernel[block] += LOGITS_SHARE * alike + offsets[block] @ landmark_offsets.T
    ridge = Ridge(kernel, own, problem.targets - np.exp(log_softmax(base)))
    found = ridge.weights(_PENALTY)
    weights = np.zeros((given.kernel.shape[1], options), np.float32)
    weights[problem.columns] = found
    base_landmarks = np.zeros_like(weights)
    base_landmarks[problem.columns] = standardised[own]
    middle_weights = (found.T @ landmark_offsets).astype(np.float32)
    correction = Correction(weights, base_scale, base_landmarks, centre, middle_weights)
    return correction, ridge.leave_one_out(_PENALTY, members_of(problem.groups))
