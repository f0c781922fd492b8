"""Fits what a question declines: unfamiliar states, and those that negate an option's rows."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ollaya.layouts.taught import negation
from ollaya.layouts.taught.declining import catch_all_of
from ollaya.layouts.taught.fields import NumberRange, Scope
from ollaya.layouts.taught.landmarks import Floats
from ollaya.layouts.taught.negation import Cues
from ollaya.teaching.fitting.kernel import Kernel, Mask
from ollaya.teaching.fitting.question import FEWEST_ROWS, QuestionFit
from ollaya.teaching.texts import Text

# The share of the taught rows that would be out of scope if they were new: by the cosine alone, and
# where the head's score counts too.
_DECLINED_BY_DISTANCE = 0.05
_DECLINED_WITH_SCORE = 0.09
# Of few options one always scores well. Few rows do not show how the scores spread.
_FEWEST_OPTIONS_FOR_SCORE = 8
_FEWEST_ROWS_FOR_SCORE = 50
# What a standard deviation of the score counts beside one of the cosine.
_SCORE_IN_COSINES = 2.0


class ScopeFit(NamedTuple):
    """What one question declines."""

    scope: Scope
    # For each option. None for photos, and where only numbers are read.
    cues: list[Cues] | None
    # For each text: whether it would be answered if it were new.
    is_answered: Mask


def fit_scope(
    fit: QuestionFit,
    kernel: Kernel,
    ranges: Mapping[str, NumberRange],
    *,
    reads_text: bool,
    is_checked: bool,
) -> ScopeFit:
    """Return the question's scope. `is_checked` is whether the judge looks for near misses."""
    texts = kernel.landmarks.texts
    catch_all = catch_all_of(fit.question)
    has_rows = any(catch_all in text.labels(fit.question) for text in texts)
    has_base = bool(fit.stack and fit.stack.correction.weights.size)
    # A base knows what a catch-all is for, and so does a head that has rows of it.
    is_for_declined = is_checked or (fit.measured and not (has_rows or has_base))
    declines_to = catch_all if is_for_declined else None
    is_row = np.array([bool(text.rows) for text in texts])
    if not reads_text or is_row.sum() < FEWEST_ROWS:
        scope = Scope(ranges=dict(ranges), declines_to=declines_to)
        return ScopeFit(scope, None, np.ones(len(texts), np.bool_))

    familiarity = kernel.nearest.copy()
    weight = _score_weight(fit, kernel)
    if weight:
        familiarity[fit.measured] += weight * fit.head_fit.best_scores
        least = _quantile(familiarity[fit.measured], _DECLINED_WITH_SCORE)
    else:
        least = _quantile(familiarity[is_row], _DECLINED_BY_DISTANCE)
    is_answered = familiarity >= least
    cues = None
    if not texts[0].is_photo:
        cues, is_contradicted = _cues(fit, texts)
        is_answered[fit.measured] &= ~is_contradicted
    scope = Scope(
        score_weight=weight,
        least_familiarity=round(least - 5e-5, 4),
        ranges=dict(ranges),
        declines_to=declines_to,
    )
    return ScopeFit(scope, cues, is_answered)


def _score_weight(fit: QuestionFit, kernel: Kernel) -> float:
    """Return what the head's best score counts beside the cosine, or 0 where it says little."""
    if (
        fit.question.type != "choice"
        or len(fit.question.options) < _FEWEST_OPTIONS_FOR_SCORE
        or len(fit.measured) < _FEWEST_ROWS_FOR_SCORE
        # The labelled ones among them were chosen for being hard.
        or any(text.is_unlabelled for text in kernel.landmarks.texts)
    ):
        return 0.0
    spread = max(float(fit.head_fit.best_scores.std()), 1e-3)
    return round(_SCORE_IN_COSINES * float(kernel.nearest[fit.measured].std()) / spread, 4)


def _quantile(values: Floats, share: float) -> float:
    """Return the value below which a new one falls, at most that often."""
    return float(np.sort(values)[max(0, int(share * (len(values) + 1)) - 1)])


def _cues(fit: QuestionFit, texts: Sequence[Text]) -> tuple[list[Cues], Mask]:
    """Return each option's negation cues, and which measured texts negate them held out."""
    question = fit.question
    pairs = [] if fit.pseudo_labels is None else zip(texts, fit.pseudo_labels.tolist(), strict=True)
    pseudo_labelled = [(text.polarity, label) for text, label in pairs if text.is_unlabelled]
    rows = [(texts[index].polarity, texts[index].labels(question)[0]) for index in fit.measured]
    options = len(question.options)
    folds = fit.head_fit.folds
    is_contradicted = np.zeros(len(rows), np.bool_)
    for fold in np.unique(folds):
        others = [rows[index] for index in np.flatnonzero(folds != fold)]
        cues = negation.cues_by_option(others + pseudo_labelled, options)
        for index in np.flatnonzero(folds == fold):
            answer = int(fit.probabilities[index].argmax())
            is_contradicted[index] = negation.contradicts(rows[index][0], cues[answer])
    return negation.cues_by_option(rows + pseudo_labelled, options), is_contradicted
