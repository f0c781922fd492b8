"""Fits the fast path: heads on the token means, and the gate that says when they may answer.

The gate is the widest under which, on held-out rows, those heads cost no accuracy, calibration or
declining. Where most rows have no label, the encoder's probabilities stand in for their labels.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ollaya.core.questions import Question
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.fields import Gate
from ollaya.layouts.taught.heads_layer import HeadSet
from ollaya.layouts.taught.landmarks import Floats, KernelHead, centred
from ollaya.store.progress import Progress
from ollaya.teaching.features import TOKEN_MEANS
from ollaya.teaching.fitting.kernel import Kernel, Mask, fit_supervised, kernel_of
from ollaya.teaching.fitting.link import Indexes
from ollaya.teaching.fitting.question import QuestionFit, predict
from ollaya.teaching.fitting.scope import ScopeFit
from ollaya.teaching.texts import Text, targets_of

# For a row on average, with a standard error to spare.
_MOST_ACCURACY_LOST = 0.005
# For a row on average.
_MOST_LOG_LOSS_ADDED = 0.02
# Of the rows that the encoder declines, with a standard error to spare.
_MOST_DECLINES_LOST = 0.15
# With fewer, even no change at all would leave too large a standard error.
_FEWEST_ROWS = 200
# A smaller share would hardly pay for trying the fast path on every state.
_LEAST_SHARE = 0.15
# The limits that are tried: the rows' own cosines and probabilities at these quantiles.
_COSINE_QUANTILES = (0.1, 0.2, 0.3, 0.4, 0.5)
_PROBABILITY_QUANTILES = np.arange(0, 0.9, 0.025)


class FastPathFit(NamedTuple):
    """The fitted fast path: its gate, heads and held-out results."""

    gate: Gate
    heads: HeadSet
    # The mean of the texts' token means.
    centre: Floats
    # The share of the rows that pass the gate, held out.
    share: float
    # The questions and their scopes, with the fast path's answers for the labelled rows that pass.
    fits: list[QuestionFit]
    scopes: list[ScopeFit]


class Costs(NamedTuple):
    """What one question would lose on each of some texts, if that text took the fast path."""

    # Those texts' indexes. The other arrays have an item for each.
    indexes: Indexes
    accuracy_lost: Floats
    log_loss_added: Floats
    is_declined: Mask

    def allow(self, is_fast: Mask) -> bool:
        """Whether the losses stay within their limits if these texts take the fast path."""
        own = is_fast[self.indexes]
        rows = len(self.indexes)
        lost = self.accuracy_lost[own]
        declines_lost = self.is_declined[own].sum()
        return bool(
            lost.sum() + np.sqrt(lost @ lost + 1) <= _MOST_ACCURACY_LOST * rows
            and self.log_loss_added[own].sum() <= _MOST_LOG_LOSS_ADDED * rows
            and declines_lost + np.sqrt(declines_lost + 1)
            <= _MOST_DECLINES_LOST * self.is_declined.sum()
        )


class _Trial(NamedTuple):
    """One question's head on the token means."""

    head: KernelHead
    # For every text, from a fit without it.
    probabilities: Floats
    costs: Costs


def fit_fast_path(
    main: Kernel,
    fits: Sequence[QuestionFit],
    scopes: Sequence[ScopeFit],
    seed: int,
    progress: Progress,
) -> FastPathFit | None:
    """Return the fast path, if one is worth having.

    `main` is the encoder's kernel. Its matrix is overwritten.
    """
    landmarks = main.landmarks
    texts = landmarks.texts
    means = landmarks.features.matrices.get(TOKEN_MEANS)
    if not (means and _has_enough_short_texts(texts, means.tokens, [f.question for f in fits])):
        return None
    is_short = means.tokens > 0
    centre = means.vectors[is_short].astype(np.float32).mean(axis=0)
    # A text with no token mean gets a zero vector.
    vectors = centred(np.where(is_short[:, None], means.vectors, centre), centre)
    first_unlabelled = sum(not text.is_unlabelled for text in texts)
    guesses = [predict(f.head_fit.head, f.question, main.matrix[first_unlabelled:]) for f in fits]
    kernel = kernel_of(landmarks, vectors, progress, out=main.matrix)
    trials = []
    for done, fit in enumerate(fits):
        progress.count("fitting the fast path", done, len(fits))
        trials.append(_trial(fit, kernel, scopes[done].is_answered, guesses[done], seed))
    progress.count("fitting the fast path", len(fits), len(fits))

    is_row = np.array([bool(text.rows) for text in texts])
    may_pass = is_row & is_short
    for scope, trial in zip(scopes, trials, strict=True):
        may_pass &= ~_has_doubtful_negation(texts, scope, trial)
    confidence = np.min([trial.probabilities.max(axis=1) for trial in trials], axis=0)
    passing = {
        (cosine, probability): may_pass & (kernel.nearest >= cosine) & (confidence >= probability)
        for cosine, probability in _candidates(kernel.nearest[is_row], confidence[is_row])
    }
    allowed = [
        limits
        for limits, is_fast in passing.items()
        if is_fast.sum() >= _LEAST_SHARE * is_row.sum()
        and all(trial.costs.allow(is_fast) for trial in trials)
    ]
    if not allowed:
        return None
    least_cosine, least_probability = max(allowed, key=lambda limits: int(passing[limits].sum()))
    is_fast = passing[least_cosine, least_probability]
    # With unlabelled rows, a held-out label has reached the head through their probabilities.
    if not any(text.is_unlabelled for text in texts):
        fits = [_with_fast_answers(*pair, is_fast) for pair in zip(fits, trials, strict=True)]
        scopes = [each._replace(is_answered=each.is_answered | is_fast) for each in scopes]
    return FastPathFit(
        gate=Gate(
            sharpness=kernel.sharpness,
            least_cosine=least_cosine,
            least_probability=least_probability,
            most_tokens=int(means.tokens[is_fast].max()),
        ),
        heads=HeadSet(kernel.vectors, [trial.head for trial in trials]),
        centre=centre,
        share=float(is_fast[is_row].mean()),
        fits=list(fits),
        scopes=list(scopes),
    )


def _has_enough_short_texts(
    texts: Sequence[Text], tokens: Indexes, questions: Sequence[Question]
) -> bool:
    """Whether there are enough texts, and most of every option's have a token mean.

    The heads would otherwise never have seen some kind of state, and be sure about it all the same.
    """
    balance = Counter[tuple[str, int]]()
    for text, count in zip(texts, tokens.tolist(), strict=True):
        # Those without a label count together.
        for key in [(q.id, label) for q in questions for label in text.labels(q)] or [("", -1)]:
            balance[key] += 1 if count else -1
    return len(texts) >= _FEWEST_ROWS and min(balance.values()) > 0


def _trial(
    fit: QuestionFit, kernel: Kernel, is_answered: Mask, guesses: Floats, seed: int
) -> _Trial:
    """Return the head on the token means. `guesses` are the encoder's, for the unlabelled texts."""
    question = fit.question
    texts = kernel.landmarks.texts
    rows = [index for index, text in enumerate(texts) if text.labels(question)]
    targets = targets_of([texts[index] for index in rows], question)
    if unlabelled := [index for index, text in enumerate(texts) if text.is_unlabelled]:
        judged = unlabelled
        truth = guesses
        by_encoder = truth
        rows = [*rows, *unlabelled]
        targets = np.concatenate([targets, truth])
    else:
        judged = rows
        truth = targets
        by_encoder = fit.probabilities
    head_fit = fit_supervised(question, kernel, rows, seed, targets)
    others = np.setdiff1d(np.arange(len(texts)), rows)
    probabilities = np.empty((len(texts), len(question.options)))
    probabilities[rows] = head_fit.held_out
    probabilities[others] = predict(head_fit.head, question, kernel.matrix[others])
    fast = probabilities[judged]
    each = np.arange(len(judged))
    costs = Costs(
        indexes=np.array(judged, np.intp),
        accuracy_lost=truth[each, by_encoder.argmax(axis=1)] - truth[each, fast.argmax(axis=1)],
        log_loss_added=(truth * np.log((by_encoder + 1e-12) / (fast + 1e-12))).sum(axis=1),
        is_declined=~is_answered[judged],
    )
    return _Trial(head_fit.head, probabilities, costs)


def _has_doubtful_negation(texts: Sequence[Text], scope: ScopeFit, trial: _Trial) -> Mask:
    """Return whether each text denies something, so that only the encoder may answer it."""
    answers = trial.probabilities.argmax(axis=1).tolist()
    assert scope.cues
    pairs = zip(texts, answers, strict=True)
    return np.array(
        [negation.may_doubt(text.polarity, scope.cues[answer]) for text, answer in pairs]
    )


def _candidates(cosines: Floats, confidence: Floats) -> Iterator[tuple[float, float]]:
    """Yield each least cosine with each least probability, the stricter cosines first."""
    return itertools.product(
        np.quantile(cosines, _COSINE_QUANTILES[::-1]).round(4).tolist(),
        np.quantile(confidence, _PROBABILITY_QUANTILES).round(4).tolist(),
    )


def _with_fast_answers(fit: QuestionFit, trial: _Trial, is_fast: Mask) -> QuestionFit:
    own = is_fast[fit.measured]
    probabilities = np.where(own[:, None], trial.probabilities[fit.measured], fit.probabilities)
    return fit._replace(probabilities=probabilities)
