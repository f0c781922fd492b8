"""A library model's answers under default settings, with weights fitted on other tasks."""

import statistics
from contextlib import closing
from functools import cache
from typing import NamedTuple

from ollaya.core.requests import DecideRequest
from tests.fitting import rows, weights
from tests.fitting.gathering import gather, open_model

_SURE = 0.9


class Scored(NamedTuple):
    row: rows.Row
    probabilities: list[float]

    @property
    def is_right(self):
        return self.probabilities.index(max(self.probabilities)) == self.row.label

    @property
    def is_sure(self):
        return max(self.probabilities) >= _SURE


@cache
def weights_by_fold(name):
    return weights.fit_by_fold(gather(name, rows.for_fitting(name)))


def held_out(name, labelled):
    """Each row is answered by the whole pipeline, with the weights of the fit that left it out."""
    by_fold, scored = weights_by_fold(name), []
    local, _ = open_model(name)
    layout = local.model.layout
    with closing(local):
        for fold, fitted in enumerate(by_fold):
            own = getattr(layout, "judge", layout).weights
            own.update({kind: fitted[kind] for kind in own})
            scored += answer(local, [row for row in labelled if row.fold == fold])
    return scored


def answer(local, labelled):
    plans = [
        local.planner(DecideRequest(model="", questions=(row.question,))).plan(row.state)
        for row in labelled
    ]
    decided = local.carry_out(plans) if plans else []
    return [
        Scored(row, each.probabilities[row.question.id])
        for row, each in zip(labelled, decided, strict=True)
    ]


def accuracy(scored):
    return statistics.fmean(each.is_right for each in scored)
