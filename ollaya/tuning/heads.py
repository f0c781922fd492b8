"""A logistic head on fixed embeddings, with its regularisation and temperature cross-validated."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.tuning.temperatures import Matrix, best_temperature, log_softmax

Labels = NDArray[np.int64]

PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
FOLDS = 10
# How freely a score's middle levels may differ from a straight line through its ends.
_CURVE = 0.3
# A slight pull on the bias keeps an option without rows unlikely rather than impossible.
_BIAS_PENALTY = 0.01
_STEPS, _REMEMBERED_STEPS, _TOLERANCE = 200, 8, 1e-4


class Fitted(NamedTuple):
    # [options, width] and [options], with the temperature folded in.
    weights: Matrix
    bias: Matrix
    penalty: float
    temperature: float
    # Each row's probabilities, from a head that did not see it.
    held_out: Matrix


def directions(options: int, ordered: bool) -> Matrix:
    """[free directions, options]. Levels share one direction, so each row teaches all of them."""
    if not ordered:
        return np.eye(options)
    line = np.linspace(-1, 1, options)
    return np.stack([line, _CURVE * (line**2 - (line**2).mean())]) * math.sqrt(options / 2)


def fit_head(
    embeddings: Matrix, labels: Labels, options: int, *, ordered: bool, seed: int
) -> Fitted:
    basis, folds = directions(options, ordered), stratified_folds(labels, seed)
    centre = embeddings.mean(axis=0)
    x = embeddings - centre
    logits = np.zeros((len(PENALTIES), len(labels), options))
    for fold in set(folds.tolist()):
        seen, start = folds != fold, None
        for place, penalty in enumerate(PENALTIES):
            weights, bias, start = _solve(x[seen], labels[seen], basis, penalty, start)
            logits[place, ~seen] = x[~seen] @ weights.T + bias

    temperatures = [_cautious_temperature(candidate, labels) for candidate in logits]
    logs = [log_softmax(candidate / t) for candidate, t in zip(logits, temperatures, strict=True)]
    best = int(np.argmax([log[np.arange(len(labels)), labels].mean() for log in logs]))
    weights, bias, _ = _solve(x, labels, basis, PENALTIES[best], None)
    scale = temperatures[best]
    return Fitted(
        weights / scale,
        (bias - weights @ centre) / scale,
        PENALTIES[best],
        scale,
        np.exp(logs[best]),
    )


def stratified_folds(labels: Labels, seed: int) -> Labels:
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), np.int64)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % FOLDS
    return folds


def _cautious_temperature(logits: Matrix, labels: Labels) -> float:
    """With one imagined mistake, or rows that all came out right would be given certainty."""
    typical = np.argsort(logits.max(axis=1))[len(logits) // 2]
    runner_up = np.argsort(logits[typical])[-2]
    return best_temperature(np.vstack([logits, logits[typical]]), np.append(labels, runner_up))


def _solve(
    x: Matrix, labels: Labels, basis: Matrix, penalty: float, start: Matrix | None
) -> tuple[Matrix, Matrix, Matrix]:
    (free, options), width = basis.shape, x.shape[1]
    wanted = np.eye(options)[labels]

    def unpack(vector: Matrix) -> tuple[Matrix, Matrix]:
        return vector[:-options].reshape(free, width), vector[-options:]

    def loss(vector: Matrix) -> tuple[float, Matrix]:
        slopes, bias = unpack(vector)
        logs = log_softmax(x @ slopes.T @ basis + bias)
        errors = np.exp(logs) - wanted
        value = (
            -(logs * wanted).sum() + (penalty * (slopes**2).sum() + _BIAS_PENALTY * bias @ bias) / 2
        )
        return value, np.append(
            basis @ errors.T @ x + penalty * slopes, errors.sum(axis=0) + _BIAS_PENALTY * bias
        )

    solution = _minimise(loss, np.zeros(free * width + options) if start is None else start)
    slopes, bias = unpack(solution)
    return basis.T @ slopes, bias, solution


def _minimise(loss: Callable[[Matrix], tuple[float, Matrix]], point: Matrix) -> Matrix:
    """L-BFGS with backtracking."""
    value, gradient = loss(point)
    history: list[tuple[Matrix, Matrix]] = []
    for _ in range(_STEPS):
        direction, shares = -gradient, []
        for step, change in reversed(history):
            shares.append(step @ direction / (step @ change))
            direction = direction - shares[-1] * change
        if history:
            step, change = history[-1]
            direction = direction * (step @ change) / (change @ change)
        for (step, change), share in zip(history, reversed(shares), strict=True):
            direction = direction + step * (share - change @ direction / (step @ change))
        if -gradient @ direction < _TOLERANCE:
            break
        while (trial := loss(point + direction))[0] > value + 1e-4 * gradient @ direction:
            direction = direction / 2
        history = [*history[1 - _REMEMBERED_STEPS :], (direction, trial[1] - gradient)]
        point, (value, gradient) = point + direction, trial
    return point
