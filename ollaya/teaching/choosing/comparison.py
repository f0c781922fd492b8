"""Whether costlier readers are worth their cost, judged by the same rows held out."""

import math
from collections.abc import Sequence

import numpy as np

from ollaya.core.questions import Question
from ollaya.layouts.taught.landmarks import Floats
from ollaya.teaching.fitting.candidate import Candidate, ReaderSet
from ollaya.teaching.fitting.kernel import Mask
from ollaya.teaching.fitting.link import FOLDS

# A lead of less than this share of the rows is not worth a slower model.
_LEAST_LEAD = 0.025
_STANDARD_ERRORS = 1.5
# So many options are nearly always subjects, which an encoder tells apart as well as any.
_MANY_OPTIONS = 11
# The share of the mistakes that a costlier reader may mend, among few options and among many.
_MENDED_OF_FEW = 0.5
_MENDED_OF_MANY = 0.25


def has_few_options(question: Question) -> bool:
    return len(question.options) < _MANY_OPTIONS


def is_favoured(costly: ReaderSet, cheap: ReaderSet, question: Question) -> bool:
    """Whether it is the cheap readers that must show that they are as good.

    A few labels alone are worse than the starter far more often than so few rows could show.
    """
    return bool(costly.base) and not cheap.base and has_few_options(question)


def is_worthwhile(gains: Floats, *, favoured: bool, may_be_chance: bool = False) -> bool:
    """Whether these gains, one for each row, call for the costlier readers."""
    gains = gains[~np.isnan(gains)]
    lead = float(gains.sum())
    # One more row of disagreement, as even rows that all agree leave some doubt.
    noise = _STANDARD_ERRORS * math.sqrt(float(gains @ gains) + 1)
    if favoured:
        return lead + noise > _LEAST_LEAD * len(gains)
    return lead > _LEAST_LEAD * len(gains) and (may_be_chance or lead > noise)


def beats(
    costly: Candidate, cheap: Candidate, *, is_sample: bool = False, among: Mask | None = None
) -> bool:
    """Whether it is worthwhile for any question. `among` are the texts that count.

    On a sample, a lead that may be chance is enough to go on, but not among many options.
    """
    for own, other in zip(costly.fits, cheap.fits, strict=True):
        gains = costly.right(own) - cheap.right(other)
        if other.knows_nothing or is_worthwhile(
            gains if among is None else gains[among],
            favoured=is_favoured(costly.readers, cheap.readers, own.question),
            may_be_chance=is_sample and has_few_options(own.question),
        ):
            return True
    return False


def could_be_beaten(cheap: Candidate, costly: ReaderSet) -> bool:
    """Whether those readers would be worthwhile if they mended as much as can be hoped."""
    for fit in cheap.fits:
        mended = _MENDED_OF_FEW if has_few_options(fit.question) else _MENDED_OF_MANY
        gains = mended * (1 - cheap.right(fit))
        favoured = is_favoured(costly, cheap.readers, fit.question)
        if fit.knows_nothing or is_worthwhile(gains, favoured=favoured, may_be_chance=True):
            return True
    return False


def cheapest_unbeaten(candidates: Sequence[Candidate], among: Mask | None = None) -> Candidate:
    ordered = sorted(candidates, key=lambda each: each.readers.cost)
    return next(
        cheap
        for place, cheap in enumerate(ordered)
        if not any(beats(costly, cheap, among=among) for costly in ordered[place + 1 :])
    )


def chosen_of(candidates: Sequence[Candidate]) -> Candidate:
    """Return the choice. Each fold's held-out answers are those of the choice made without it."""
    chosen = cheapest_unbeaten(candidates)
    if len(candidates) == 1:
        return chosen
    fits = []
    for place, fit in enumerate(chosen.fits):
        probabilities = fit.probabilities.copy()
        for fold in range(FOLDS if fit.measured else 0):
            is_out = fit.head_fit.folds == fold
            among = np.ones(len(chosen.texts), np.bool_)
            among[fit.measured] = ~is_out
            own = cheapest_unbeaten(candidates, among).fits[place]
            probabilities[is_out] = own.probabilities[is_out]
        fits.append(fit._replace(probabilities=probabilities))
    return chosen._replace(fits=fits)
