"""Learns one question on the network's embeddings: its head, and its cues for negations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.core.questions import Question
from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.landmarks import Floats, evidence
from ollaya.layouts.taught.negation import Cues
from ollaya.teaching.fitting import label_spreading as spreading
from ollaya.teaching.fitting import semi_supervised as spread_heads
from ollaya.teaching.fitting.kernel import Compared, plain_fit
from ollaya.teaching.fitting.ridge import Fitted, Indexes
from ollaya.teaching.fitting.semi_supervised import SpreadFitter
from ollaya.teaching.texts import Text, targets_of

# With fewer labelled rows, nothing is measured.
FEWEST_ROWS = 10


class Learnt(NamedTuple):
    """One question's head, and how it does on the labelled texts when each is held out."""

    question: Question
    fitted: Fitted
    # For each option. None with a base, which reads a negation itself, and for photos.
    cues: list[Cues] | None
    learnt_from_unlabelled: bool
    # The indexes of the texts that were measured. The next two have an item for each.
    rows: list[int]
    probabilities: Floats
    # False where it is out of scope or contradicted.
    stands: NDArray[np.bool_]
    # The head's probabilities for the unlabelled texts, if it has cues.
    of_unlabelled: Floats


def learn(
    question: Question,
    compared: Compared,
    spreader: SpreadFitter | None,
    in_scope: NDArray[np.bool_],
    seed: int,
    *,
    is_last: bool,
) -> Learnt:
    texts = compared.landmarks.texts
    rows = [index for index, text in enumerate(texts) if text.labels(question)]
    if spreader:
        fitted, guesses = _best_fit(question, compared, spreader, rows, seed)
    else:
        fitted, guesses = plain_fit(question, compared, rows, seed, is_last=is_last), None
    rows = rows[: len(fitted.held_out)]
    cues, contradicted = None, np.zeros(len(rows), np.bool_)
    if not (texts[0].base_logits or texts[0].is_photo):
        guessed = [] if guesses is None else zip(texts, guesses.tolist(), strict=True)
        more = [(text.polarity, guess) for text, guess in guessed if text.is_unlabelled]
        cues, contradicted = _cues(question, [texts[index] for index in rows], more, fitted)
    shares = fitted.held_out.copy()
    doubted = shares[contradicted] ** negation.DOUBTED_SCALE
    shares[contradicted] = doubted / doubted.sum(axis=1, keepdims=True)
    unlabelled = compared.similarities[sum(not text.is_unlabelled for text in texts) :]
    return Learnt(
        question,
        fitted,
        cues,
        guesses is not None,
        rows,
        shares,
        in_scope[rows] & ~contradicted,
        predicted(fitted, question, unlabelled)
        if len(unlabelled) and cues is not None
        else np.empty(0),
    )


def predicted(fitted: Fitted, question: Question, similarities: Floats) -> Floats:
    """Return the probabilities that a head without a base gives for these texts."""
    head = fitted.head
    scores = similarities @ head.weights.astype(np.float32) + head.prior
    logits = evidence(scores, head.prior, None, question.type == "score") @ head.link
    return np.exp(log_softmax(logits))


def _best_fit(
    question: Question,
    compared: Compared,
    spreader: SpreadFitter,
    rows: list[int],
    seed: int,
) -> tuple[Fitted, Indexes | None]:
    """Return the head, and every text's guessed option if the head learnt from those."""
    texts, chosen, _, groups = compared.landmarks
    is_measured = len(rows) >= FEWEST_ROWS
    others = (
        index
        for index in chosen
        if question.id in texts[index].names or question.id in texts[index].guesses
    )
    lines = np.array(list(dict.fromkeys([*rows, *others])), np.intp)
    known = spreading.Known(
        lines,
        targets_of([texts[index] for index in lines], question),
        compared.similarities[:, chosen.searchsorted(lines)],
    )
    is_ordinary = np.array([texts[index].is_ordinary for index in rows], np.bool_)
    fitted, guesses = spreader.fit(
        spread_heads.Labels(known, is_ordinary, groups[rows]),
        seed,
        ordered=question.type == "score",
        measure=is_measured,
    )
    if is_measured:
        plain = plain_fit(question, compared, rows, seed)
        if spread_heads.is_clearly_better(plain, fitted, known.targets[: len(rows)]):
            return plain, None
    return fitted, guesses


def _cues(
    question: Question,
    texts: Sequence[Text],
    guessed: list[tuple[negation.Polarity, int]],
    fitted: Fitted,
) -> tuple[list[Cues], NDArray[np.bool_]]:
    """Return the options' cues, and which rows contradict those that the other folds give."""
    rows = [(t.polarity, t.labels(question)[0]) for t in texts]
    contradicted, options = np.zeros(len(rows), np.bool_), len(question.options)
    for fold in np.unique(fitted.folds):
        others = [rows[line] for line in np.flatnonzero(fitted.folds != fold)]
        cues = negation.cues_by_option(others + guessed, options)
        for line in np.flatnonzero(fitted.folds == fold):
            answer = int(fitted.held_out[line].argmax())
            contradicted[line] = negation.contradicts(rows[line][0], cues[answer])
    return negation.cues_by_option(rows + guessed, options), contradicted
