"""Fits a question's head: kernel ridge regression, then a small link from scores to logits.

Ridge gives a row's scores from a fit without it and its near-copies, in closed form. The penalty
and the link are chosen on those. A row's reported probabilities come from choices on other folds.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.taught.landmarks import Floats, Head, agreement, evidence, monotone_kinds

Indexes = NDArray[np.intp]

PENALTIES = (5.0, 1.0, 0.2, 0.02)
FOLDS = 5
# The link has a handful of weights, which this many rows fix well enough.
_LINK_ROWS = 2000
# Without it, rows that all came out right would be given certainty.
_LINK_PENALTY = 0.1
_LEAST_SCORE_WEIGHT = 0.5
_ROWS_AT_ONCE = 2048


class Problem(NamedTuple):
    """One line for each distinct text that has a label, then any for the options' own words."""

    # [lines, landmarks]. It is overwritten.
    similarities: Floats
    # The landmarks that are among the lines: their columns above, and their lines.
    columns: Indexes
    own_lines: Indexes
    # [lines, options]: each option's share of the text's labels.
    targets: Floats
    # How many lines are rows. Only those are predicted.
    rows: int
    # [rows, options]
    base_logits: Floats | None
    ordered: bool
    # [rows]: those with the same number are near-copies.
    groups: Indexes


class Fitted(NamedTuple):
    """A head, and how it does on rows that it was fitted without."""

    head: Head
    penalty: float
    # Each row's probabilities, from a fit without it and from choices made on other rows.
    held_out: Floats
    folds: Indexes


def fit_head(problem: Problem, seed: int) -> Fitted:
    rows, (_, landmarks), options = (
        problem.rows,
        problem.similarities.shape,
        problem.targets.shape[1],
    )
    kernel = problem.similarities
    if len(problem.columns) < landmarks:
        kernel = kernel[:, problem.columns]
    centred, scale, views = None, np.empty(0), np.empty(0)
    if problem.base_logits is not None:
        centred = problem.base_logits - problem.base_logits.mean(axis=1, keepdims=True)
        scale = np.stack([centred.mean(axis=0), (centred.std(axis=0) + 1e-3) * options**0.5])
        own, views = (centred - scale[0]) / scale[1], np.zeros((landmarks, options))
        views[problem.columns] = own[problem.own_lines]
        for block in _blocks(rows):
            kernel[block] += agreement(own[block], own[problem.own_lines])

    wanted, prior = problem.targets[:rows], problem.targets[:rows].mean(axis=0)
    ridge = _Ridge(kernel, problem.own_lines, problem.targets - prior)
    together = _members(problem.groups)
    candidates = [ridge.leaving_each_out(penalty, together)[:rows] + prior for penalty in PENALTIES]
    shuffled, folds = deal(wanted, problem.groups, seed)
    linker = Linker(candidates, wanted, prior, centred, problem.ordered)
    best, link, held_out = linker.cross_validate(shuffled, folds)
    weights = np.zeros((landmarks, options))
    weights[problem.columns] = ridge.weights(PENALTIES[best])
    return Fitted(Head(weights, prior, link, scale, views), PENALTIES[best], held_out, folds)


def deal(wanted: Floats, groups: Indexes, seed: int) -> tuple[Indexes, Indexes]:
    """Return the rows in a random order, and each one's fold. Near-copies share theirs."""
    shuffled = np.random.default_rng(seed).permutation(len(wanted))
    by_label = shuffled[np.argsort(wanted.argmax(axis=1)[shuffled], kind="stable")]
    turns = {group: turn for turn, group in enumerate(dict.fromkeys(groups[by_label]))}
    return shuffled, np.array([turns[group] % FOLDS for group in groups], np.intp)


def basis_of(kernel: Floats, own_lines: Indexes) -> tuple[Floats, Floats, Floats]:
    """Return a basis in which the lines' features are orthogonal, which overwrite the kernel.

    They are the features' sums of squares, [landmarks, features] and [lines, features]. Lines
    beyond the landmarks enter by Nyström.
    """
    values, axes = np.linalg.eigh(kernel[own_lines])
    # What is left in the smallest directions is rounding.
    kept = values > 1e-3
    values, basis = values[kept], axes[:, kept] / np.sqrt(values[kept])
    if len(own_lines) < len(kernel):
        gram = sum((f := kernel[block] @ basis).T @ f for block in _blocks(len(kernel)))
        values, turn = np.linalg.eigh(np.asarray(gram))
        basis = basis @ turn
    features = kernel[:, : len(values)]
    for block in _blocks(len(kernel)):
        features[block] = kernel[block] @ basis
    return values, basis, features


class _Ridge:
    """Kernel ridge regression, in a basis where every penalty is a division."""

    def __init__(self, kernel: Floats, own_lines: Indexes, targets: Floats) -> None:
        self._values, self._basis, self._features = basis_of(kernel, own_lines)
        self._targets = targets.astype(np.float32)
        self._moments = self._features.T @ self._targets

    def weights(self, penalty: float) -> Floats:
        return np.asarray(self._basis @ (self._moments / (self._values + penalty)[:, None]))

    def leaving_each_out(self, penalty: float, together: Sequence[Indexes]) -> Floats:
        """Return each line's scores from a fit without it, or without all that are `together`."""
        inverse = 1 / (self._values + penalty)
        errors = self._targets - self._features @ (self._moments * inverse[:, None])
        leverage = np.einsum("rf,rf,f->r", self._features, self._features, inverse)
        held_out = errors / (1 - leverage)[:, None]
        for lines in together:
            own = self._features[lines] * np.sqrt(inverse, dtype=np.float64)
            # Both solve (I - own @ own.T) x = errors, each in the smaller of the two spaces.
            if len(lines) <= len(inverse):
                held_out[lines] = np.linalg.solve(np.eye(len(lines)) - own @ own.T, errors[lines])
            else:
                inner = np.linalg.solve(np.eye(len(inverse)) - own.T @ own, own.T @ errors[lines])
                held_out[lines] = errors[lines] + own @ inner
        return np.asarray(self._targets - held_out)


class Linker:
    """Chooses among sets of held-out scores, and fits the link from scores to logits."""

    def __init__(
        self,
        candidates: list[Floats],
        wanted: Floats,
        prior: Floats,
        base: Floats | None,
        ordered: bool,
    ) -> None:
        self._candidates, self._wanted, self._prior = candidates, wanted, prior
        self._base, self._ordered = base, ordered
        # Where each candidate's last search ended. The loss is convex, so this only saves steps.
        self._starts: dict[int, Floats] = {}

    def evidence(self, candidate: int, rows: Indexes) -> Floats:
        base = None if self._base is None else self._base[rows]
        return evidence(self._candidates[candidate][rows], self._prior, base, self._ordered)

    def cross_validate(self, shuffled: Indexes, folds: Indexes) -> tuple[int, Floats, Floats]:
        """Return the best candidate, its link, and each row's probabilities by other folds'."""
        best, link = self.choose(shuffled)
        held_out = np.empty(self._wanted.shape)
        for fold in range(FOLDS):
            choice, own_link = self.choose(shuffled[folds[shuffled] != fold])
            held_out[folds == fold] = np.exp(
                log_softmax(self.evidence(choice, np.flatnonzero(folds == fold)) @ own_link)
            )
        # With one text a class, leaving it out shows nothing, and the scores must still decide.
        link[0] += max(0, _LEAST_SCORE_WEIGHT - link[:2].sum())
        return best, link, held_out

    def choose(self, rows: Indexes) -> tuple[int, Floats]:
        """Return the candidate with the least log loss on these rows, and its link."""
        rows, losses = rows[:_LINK_ROWS], []
        monotone = monotone_kinds(self._base is not None, self._ordered)
        for candidate in range(len(self._candidates)):
            kinds = self.evidence(candidate, rows)
            start = self._starts.get(candidate, self._starts.get(candidate - 1))
            loss, self._starts[candidate] = fit_link(kinds, self._wanted[rows], monotone, start)
            losses.append(loss)
        best = int(np.argmin(losses))
        return best, self._starts[best]


def fit_link(
    kinds: Floats, wanted: Floats, monotone: int, start: Floats | None = None
) -> tuple[float, Floats]:
    """Return the least log loss and its link, by Newton's method.

    The first `monotone` weights are kept from going negative. Leaving a row out lowers its own
    label's score a little. A negative weight could read that, and random labels would then seem to
    have been learnt.
    """
    count = kinds.shape[2]
    flat, is_monotone = kinds.reshape(-1, count), np.arange(count) < monotone
    labelled = wanted.reshape(-1) @ flat

    def loss_at(link: Floats) -> tuple[float, Floats]:
        logs = log_softmax((flat @ link).reshape(wanted.shape))
        return float(_LINK_PENALTY * link @ link / 2 - np.vdot(logs, wanted)), logs

    link = np.zeros(count) if start is None else start
    loss, logs = loss_at(link)
    for _ in range(50):
        shares = np.exp(logs)
        means = (shares[:, None, :] @ kinds)[:, 0]
        gradient = means.sum(axis=0) - labelled + _LINK_PENALTY * link
        hessian = (flat.T * shares.reshape(-1)) @ flat - means.T @ means
        hessian += _LINK_PENALTY * np.eye(count)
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
        link, (loss, logs) = link + step, trial
        link[is_monotone & (link < 1e-9)] = 0
    return loss, link


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE))


def _members(groups: Indexes) -> list[Indexes]:
    """Return the rows of each group that has several."""
    order = np.argsort(groups, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    return [run for run in runs if len(run) > 1]
