"""Fits one question on the encoder's embeddings: its head, and its cues for negations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.core.questions import Question
from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.landmarks import Floats, KernelHead
from ollaya.layouts.taught.negation import Cues
from ollaya.teaching.fitting.kernel import Kernel, Mask, fit_supervised
from ollaya.teaching.fitting.label_spreading import Seeds
from ollaya.teaching.fitting.link import Indexes
from ollaya.teaching.fitting.ridge import HeadFit
from ollaya.teaching.fitting.semi_supervised import SemiSupervised, is_clearly_better
from ollaya.teaching.texts import Text, targets_of

# With fewer labelled rows, nothing is measured.
FEWEST_ROWS = 10


class QuestionFit(NamedTuple):
    """One question's head, and how it does on the labelled texts when each is held out."""

    question: Question
    head_fit: HeadFit
    # For each option. None with a base, which reads a negation itself, and for photos.
    cues: list[Cues] | None
    is_semi_supervised: bool
    # The indexes of the texts that were measured. The next two have an item for each.
    measured: list[int]
    probabilities: Floats
    # False where it is out of scope or contradicted.
    is_answered: Mask
    # The head's probabilities for the unlabelled texts, if it has cues.
    unlabelled_probabilities: Floats


def fit_question(
    question: Question,
    kernel: Kernel,
    semi_supervised: SemiSupervised | None,
    in_scope: Mask,
    seed: int,
) -> QuestionFit:
    texts = kernel.landmarks.texts
    labelled = [index for index, text in enumerate(texts) if text.labels(question)]
    pseudo_labels = None
    if semi_supervised:
        head_fit, pseudo_labels = _better_fit(question, kernel, semi_supervised, labelled, seed)
    else:
        head_fit = fit_supervised(question, kernel, labelled, seed)
    measured = labelled[: len(head_fit.held_out)]
    cues = None
    is_contradicted = np.zeros(len(measured), np.bool_)
    unlabelled_probabilities: Floats = np.empty(0)
    if not (kernel.landmarks.base_logits or texts[0].is_photo):
        pairs = [] if pseudo_labels is None else zip(texts, pseudo_labels.tolist(), strict=True)
        unlabelled = [(text.polarity, label) for text, label in pairs if text.is_unlabelled]
        cues, is_contradicted = _cues(question, [texts[i] for i in measured], unlabelled, head_fit)
        unlabelled_rows = kernel.matrix[sum(not text.is_unlabelled for text in texts) :]
        unlabelled_probabilities = predict(head_fit.head, question, unlabelled_rows)
    probabilities = head_fit.held_out.copy()
    flattened = probabilities[is_contradicted] ** negation.DOUBTED_SCALE
    probabilities[is_contradicted] = flattened / flattened.sum(axis=1, keepdims=True)
    return QuestionFit(
        question=question,
        head_fit=head_fit,
        cues=cues,
        is_semi_supervised=pseudo_labels is not None,
        measured=measured,
        probabilities=probabilities,
        is_answered=in_scope[measured] & ~is_contradicted,
        unlabelled_probabilities=unlabelled_probabilities,
    )


def predict(head: KernelHead, question: Question, kernel_rows: Floats) -> Floats:
    """Return the probabilities that a head without a base gives for these texts."""

    def matrix_product(rows: Floats, others: Floats) -> Floats:
        return rows @ others.T.astype(np.float32)

    logits = head.logits(kernel_rows, None, question.type == "score", matrix_product)
    return np.exp(log_softmax(logits))


def _better_fit(
    question: Question,
    kernel: Kernel,
    semi_supervised: SemiSupervised,
    labelled: list[int],
    seed: int,
) -> tuple[HeadFit, Indexes | None]:
    """Return the semi-supervised head and every text's pseudo-label, unless labels alone win."""
    landmarks = kernel.landmarks
    texts = landmarks.texts
    is_measured = len(labelled) >= FEWEST_ROWS
    other_seeds = (
        index
        for index in landmarks.indexes
        if question.id in texts[index].name_of or question.id in texts[index].pseudo_labels
    )
    indexes = np.array(list(dict.fromkeys([*labelled, *other_seeds])), np.intp)
    seeds = Seeds(
        indexes,
        targets_of([texts[index] for index in indexes], question),
        kernel.matrix[:, landmarks.indexes.searchsorted(indexes)],
    )
    head_fit, pseudo_labels = semi_supervised.fit(
        seeds,
        np.array([texts[index].is_random_sample for index in labelled], np.bool_),
        landmarks.groups[labelled],
        seed,
        ordered=question.type == "score",
        measure=is_measured,
    )
    if is_measured:
        supervised = fit_supervised(question, kernel, labelled, seed)
        if is_clearly_better(supervised, head_fit, seeds.targets[: len(labelled)]):
            return supervised, None
    return head_fit, pseudo_labels


def _cues(
    question: Question,
    texts: Sequence[Text],
    pseudo_labelled: list[tuple[negation.Polarity, int]],
    head_fit: HeadFit,
) -> tuple[list[Cues], Mask]:
    """Return each option's negation cues, and a mask of the texts that negate them held out."""
    rows = [(text.polarity, text.labels(question)[0]) for text in texts]
    options = len(question.options)
    is_contradicted = np.zeros(len(rows), np.bool_)
    for fold in np.unique(head_fit.folds):
        others = [rows[index] for index in np.flatnonzero(head_fit.folds != fold)]
        cues = negation.cues_by_option(others + pseudo_labelled, options)
        for index in np.flatnonzero(head_fit.folds == fold):
            answer = int(head_fit.held_out[index].argmax())
            is_contradicted[index] = negation.contradicts(rows[index][0], cues[answer])
    return negation.cues_by_option(rows + pseudo_labelled, options), is_contradicted
