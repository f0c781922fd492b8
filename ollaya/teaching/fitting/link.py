"""Calibrates a head: a small logistic regression from its held-out scores to logits."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.taught.landmarks import Floats, link_inputs, monotone_inputs

Indexes = NDArray[np.intp]

FOLDS = 5
# The link has a handful of weights, which this many rows fix well enough.
LINK_ROWS = 2000
# Without it, rows that all came out right would be given certainty.
_LINK_PENALTY = 0.1
_LEAST_SCORE_WEIGHT = 0.5


class LinkPrior(NamedTuple):
    """The link before any row is seen, and for each weight how hard it is held there."""

    centre: Floats
    penalties: Floats


def stratified_folds(targets: Floats, groups: Indexes, seed: int) -> tuple[Indexes, Indexes]:
    """Return the rows in a random order, and each one's fold. Near-copies share theirs."""
    shuffled = np.random.default_rng(seed).permutation(len(targets))
    by_label = shuffled[np.argsort(targets.argmax(axis=1)[shuffled], kind="stable")]
    turns = {group: turn for turn, group in enumerate(dict.fromkeys(groups[by_label]))}
    return shuffled, np.array([turns[group] % FOLDS for group in groups], np.intp)


class LinkFitter:
    """Chooses among sets of held-out scores, and fits the link from scores to logits."""

    def __init__(
        self,
        candidates: list[Floats],
        targets: Floats,
        prior: Floats,
        ordered: bool,
    ) -> None:
        self._candidates = candidates
        self._targets = targets
        self._prior = prior
        self._ordered = ordered
        # Where each candidate's last search ended. The loss is convex, so this only saves steps.
        self._starts: dict[int, Floats] = {}

    def _inputs(self, candidate: int, rows: Indexes) -> Floats:
        return link_inputs(self._candidates[candidate][rows], self._prior, self._ordered)

    def cross_validate(self, shuffled: Indexes, folds: Indexes) -> tuple[int, Floats, Floats]:
        """Return the best candidate, its link, and each row's cross-validated probabilities."""
        best, link = self.choose(shuffled)
        held_out = np.empty(self._targets.shape)
        for fold in range(FOLDS):
            choice, own_link = self.choose(shuffled[folds[shuffled] != fold])
            held_out[folds == fold] = np.exp(
                log_softmax(self._inputs(choice, np.flatnonzero(folds == fold)) @ own_link)
            )
        # With one text a class, leaving it out shows nothing, and the scores must still decide.
        link[0] += max(0, _LEAST_SCORE_WEIGHT - link[:2].sum())
        return best, link, held_out

    def choose(self, rows: Indexes) -> tuple[int, Floats]:
        """Return the candidate with the least log loss on these rows, and its link."""
        rows = rows[:LINK_ROWS]
        losses = []
        monotone = monotone_inputs(self._ordered)
        for candidate in range(len(self._candidates)):
            inputs = self._inputs(candidate, rows)
            start = self._starts.get(candidate, self._starts.get(candidate - 1))
            loss, self._starts[candidate] = fit_link(inputs, self._targets[rows], monotone, start)
            losses.append(loss)
        best = int(np.argmin(losses))
        return best, self._starts[best]


def fit_link(
    inputs: Floats,
    targets: Floats,
    monotone: int,
    start: Floats | None = None,
    prior: LinkPrior | None = None,
) -> tuple[float, Floats]:
    """Return the least log loss and its link, by Newton's method.

    The first `monotone` weights are kept from going negative. Leaving a row out lowers its own
    label's score a little. A negative weight could read that, and random labels would then seem to
    have been learnt.
    """
    count = inputs.shape[2]
    centre, penalties = prior or LinkPrior(np.zeros(count), np.full(count, _LINK_PENALTY))
    flat = inputs.reshape(-1, count)
    is_monotone = np.arange(count) < monotone
    labelled = targets.reshape(-1) @ flat

    def loss_at(link: Floats) -> tuple[float, Floats]:
        logs = log_softmax((flat @ link).reshape(targets.shape))
        return float(penalties @ (link - centre) ** 2 / 2 - np.vdot(logs, targets)), logs

    link = centre.copy() if start is None else start
    loss, logs = loss_at(link)
    for _ in range(50):
        shares = np.exp(logs)
        means = (shares[:, None, :] @ inputs)[:, 0]
        gradient = means.sum(axis=0) - labelled + penalties * (link - centre)
        hessian = (flat.T * shares.reshape(-1)) @ flat - means.T @ means
        hessian += np.diag(penalties)
        free = ~is_monotone | (link > 0) | (gradient < 0)
        while True:
            step = np.zeros(count)
            step[free] = -np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
            if not (stuck := is_monotone & (link <= 0) & (step < 0)).any():
                break
            free &= ~stuck
        if -gradient @ step < 1e-3:
            break
        room = np.where(is_monotone & (step < 0), link / np.maximum(-step, 1e-300), 1.0)
        step *= min(1.0, room.min())
        while (trial := loss_at(link + step))[0] > loss + 1e-9:
            step /= 2
        link = link + step
        loss, logs = trial
        link[is_monotone & (link < 1e-9)] = 0
    return loss, link
