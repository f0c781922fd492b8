"""Logistic regression of the right option on each option's evidence."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp

from ollaya.core.calibration import softmax
from ollaya.layouts.encoders.entailment.evidence import FIRST_LOOK, weighed
from tests.fitting.rows import FOLDS, Row

KINDS = ("choice", "score", "noul")
# On evidence that is scaled to one standard deviation.
_PENALTY = 2e-3


class Found(NamedTuple):
    row: Row
    kind: str
    # For each option.
    evidence: list[dict[str, float]]

    def probabilities(self, weights):
        return softmax([weighed(each, weights[self.kind]) for each in self.evidence])


def fit(found):
    """Return the weights by kind of question."""
    fitted = {}
    for kind in KINDS:
        if own := [each for each in found if each.kind == kind]:
            fitted[kind] = _fit_kind(own)
        if own and kind != "noul":
            fitted[kind + FIRST_LOOK] = _fit_kind(list(map(_without_subjects, own)))
    return fitted


def _without_subjects(found):
    kept = [{k: value for k, value in own.items() if "subject" not in k} for own in found.evidence]
    return found._replace(evidence=kept)


def fit_by_fold(found):
    """Return, for each fold, the weights that were fitted on the other folds' tasks."""
    return [fit([each for each in found if each.row.fold != fold]) for fold in range(FOLDS)]


def _fit_kind(found):
    names = list(dict.fromkeys(name for each in found for own in each.evidence for name in own))
    values = np.zeros((len(found), max(len(each.evidence) for each in found), len(names)))
    absent = np.full(values.shape[:2], -np.inf)
    for index, each in enumerate(found):
        count = len(each.evidence)
        values[index, :count] = [[own.get(name, 0) for name in names] for own in each.evidence]
        absent[index, :count] = 0
    variances = [values[index, : len(each.evidence)].var(0) for index, each in enumerate(found)]
    scale = np.sqrt(np.mean(variances, 0)) + 1e-6
    values /= scale
    right = values[np.arange(len(found)), [each.row.label for each in found]]
    # A large task counts more than a small one, but not in proportion.
    sizes = Counter((each.row.suite, each.row.task) for each in found)
    shares = np.array([sizes[each.row.suite, each.row.task] ** -0.5 for each in found])
    shares /= shares.sum()

    def loss_and_gradient(weights):
        logits = values @ weights + absent
        totals = logsumexp(logits, 1)
        expected = np.einsum("ro,ron->rn", np.exp(logits - totals[:, None]), values)
        loss = shares @ (totals - right @ weights) + _PENALTY * weights @ weights
        return loss, shares @ (expected - right) + 2 * _PENALTY * weights

    best = minimize(loss_and_gradient, np.zeros(len(names)), jac=True, method="L-BFGS-B").x
    return dict(zip(names, np.round(best / scale, 4).tolist(), strict=True))
