"""Fits the quick way: heads on the means of token vectors, and the limits within which they answer.

The limits are the widest under which, on held-out rows, those heads cost no accuracy, calibration
or declining. Where most rows have no label, the network's probabilities stand in for their labels.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.core.questions import Question
from ollaya.evaluation.outcomes import OnProgress
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.fitted import QuickWay
from ollaya.layouts.taught.landmarks import Floats, Head, Way, centred
from ollaya.teaching.fitting.kernel import Compared, Landmarks, compare, plain_fit
from ollaya.teaching.fitting.question import Learnt, predicted
from ollaya.teaching.fitting.ridge import Indexes
from ollaya.teaching.texts import Text, targets_of

Mask = NDArray[np.bool_]

# Both are for a row on average. The first must hold with a standard error to spare.
_MOST_ACCURACY_LOST, _MOST_LOG_LOSS_ADDED = 0.005, 0.02
# Of the rows that the network declines, also with a standard error to spare.
_MOST_DECLINES_LOST = 0.15
# With fewer, even no change at all would leave too large a standard error.
_FEWEST_ROWS = 200
# A smaller share would hardly pay for trying the quick way on every state.
_LEAST_SHARE = 0.15
# The limits that are tried: the rows' own cosines and probabilities at these quantiles.
_COSINE_QUANTILES = (0.1, 0.2, 0.3, 0.4, 0.5)
_PROBABILITY_QUANTILES = np.arange(0, 0.9, 0.025)


class QuickFit(NamedTuple):
    """A quick way that is worth having."""

    limits: QuickWay
    way: Way
    centre: Floats
    # Of the rows, held out.
    share: float
    # The questions, with the quick way's answers for the labelled rows that take it.
    learnt: list[Learnt]


class _Trial(NamedTuple):
    """One question's quick head, and what it would change for each text that it is judged on."""

    head: Head
    # For every text, from a fit without it.
    probabilities: Floats
    judged: Indexes
    accuracy_lost: Floats
    log_loss_added: Floats
    is_declined: Mask

    def allows(self, is_quick: Mask) -> bool:
        """Whether it costs nothing that these texts take the quick way."""
        own, rows = is_quick[self.judged], len(self.judged)
        lost, declines_lost = self.accuracy_lost[own], self.is_declined[own].sum()
        return bool(
            lost.sum() + np.sqrt(lost @ lost + 1) <= _MOST_ACCURACY_LOST * rows
            and self.log_loss_added[own].sum() <= _MOST_LOG_LOSS_ADDED * rows
            and declines_lost + np.sqrt(declines_lost + 1)
            <= _MOST_DECLINES_LOST * self.is_declined.sum()
        )


def _may_fit(texts: Sequence[Text], questions: Sequence[Question]) -> bool:
    """Whether there are enough texts, and most of every option's have a token mean.

    The heads would otherwise never have seen some kind of state, and be sure about it all the same.
    """
    balance = Counter[tuple[str, int]]()
    for text in texts:
        # Those without a label count together.
        for key in [(q.id, label) for q in questions for label in text.labels(q)] or [("", -1)]:
            balance[key] += 1 if text.tokens else -1
    return len(texts) >= _FEWEST_ROWS and min(balance.values()) > 0


def fit(
    landmarks: Landmarks,
    learnt: Sequence[Learnt],
    in_scope: Mask,
    seed: int,
    on_progress: OnProgress,
) -> QuickFit | None:
    """Return the quick way, if one is worth having. `in_scope` has an item for each text."""
    texts = landmarks.texts
    is_row, tokens = np.array([bool(t.copies) for t in texts]), np.array([t.tokens for t in texts])
    if not _may_fit(texts, [each.question for each in learnt]):
        return None
    centre = np.array([text.token_mean for text in texts if text.tokens], np.float32).mean(axis=0)
    compared = compare(landmarks, _vectors(texts, centre), on_progress)
    trials = []
    for done, each in enumerate(learnt):
        on_progress("fitting the quick way", done, len(learnt))
        trials.append(_trial(each, compared, in_scope, seed, is_last=each is learnt[-1]))
    on_progress("fitting the quick way", len(learnt), len(learnt))
    is_open = is_row & (tokens > 0)
    for each, trial in zip(learnt, trials, strict=True):
        is_open &= ~_doubted(texts, each, trial)
    sureness = np.min([trial.probabilities.max(axis=1) for trial in trials], axis=0)

    def taking(limits: tuple[float, float]) -> Mask:
        return np.asarray(is_open & (compared.nearest >= limits[0]) & (sureness >= limits[1]))

    allowed = [
        limits
        for limits in _candidates(compared.nearest[is_row], sureness[is_row])
        if taking(limits).sum() >= _LEAST_SHARE * is_row.sum()
        and all(trial.allows(taking(limits)) for trial in trials)
    ]
    if not allowed:
        return None
    best = max(allowed, key=lambda limits: int(taking(limits).sum()))
    is_quick = taking(best)
    if not any(text.is_unlabelled for text in texts):
        # With unlabelled rows, a held-out label has reached the head through their probabilities.
        learnt = [_combined(*pair, is_quick) for pair in zip(learnt, trials, strict=True)]
    return QuickFit(
        QuickWay(
            sharpness=compared.sharpness,
            least_cosine=best[0],
            least_probability=best[1],
            most_tokens=int(tokens[is_quick].max()),
        ),
        Way(compared.vectors, [trial.head for trial in trials]),
        centre,
        float(is_quick[is_row].mean()),
        list(learnt),
    )


def _vectors(texts: Sequence[Text], centre: Floats) -> Floats:
    """Return the texts' vectors. That of a text without a token mean is like no other."""
    means = [text.token_mean if text.tokens else centre for text in texts]
    return centred(np.array(means, np.float32), centre)


def _trial(
    learnt: Learnt, compared: Compared, in_scope: Mask, seed: int, *, is_last: bool
) -> _Trial:
    question, texts = learnt.question, compared.landmarks.texts
    rows = [index for index, text in enumerate(texts) if text.labels(question)]
    targets = targets_of([texts[index] for index in rows], question)
    judged, truth, full, declined = rows, targets, learnt.probabilities, ~learnt.stands
    if unlabelled := [index for index, text in enumerate(texts) if text.is_unlabelled]:
        judged, truth, full = unlabelled, learnt.of_unlabelled, learnt.of_unlabelled
        rows, targets = [*rows, *unlabelled], np.concatenate([targets, truth])
        declined = ~in_scope[unlabelled]
    others = np.setdiff1d(np.arange(len(texts)), rows)
    of_others = compared.similarities[others]
    fitted = plain_fit(question, compared, rows, seed, targets, is_last=is_last)
    probabilities = np.empty((len(texts), len(question.options)))
    probabilities[rows] = fitted.held_out
    probabilities[others] = predicted(fitted, question, of_others)
    quick, lines = probabilities[judged], np.arange(len(judged))
    return _Trial(
        fitted.head,
        probabilities,
        np.array(judged, np.intp),
        truth[lines, full.argmax(axis=1)] - truth[lines, quick.argmax(axis=1)],
        (truth * np.log((full + 1e-12) / (quick + 1e-12))).sum(axis=1),
        declined,
    )


def _doubted(texts: Sequence[Text], learnt: Learnt, trial: _Trial) -> Mask:
    """Return whether each text goes to the network for what it denies."""
    answers, cues = trial.probabilities.argmax(axis=1).tolist(), learnt.cues
    assert cues
    return np.array(
        [negation.may_doubt(t.polarity, cues[a]) for t, a in zip(texts, answers, strict=True)]
    )


def _candidates(cosines: Floats, sureness: Floats) -> Iterator[tuple[float, float]]:
    """Yield each least cosine with each least probability, the stricter cosines first."""
    return itertools.product(
        np.quantile(cosines, _COSINE_QUANTILES[::-1]).round(4).tolist(),
        np.quantile(sureness, _PROBABILITY_QUANTILES).round(4).tolist(),
    )


def _combined(learnt: Learnt, trial: _Trial, is_quick: Mask) -> Learnt:
    own = is_quick[learnt.rows]
    shares = np.where(own[:, None], trial.probabilities[learnt.rows], learnt.probabilities)
    return learnt._replace(probabilities=shares, stands=learnt.stands | own)
