"""Fits each question's head on the encoder's embeddings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ollaya.core.questions import Question
from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.taught.landmarks import Floats, KernelHead, link_inputs, matrix_product
from ollaya.layouts.taught.stack import Stack
from ollaya.store.progress import Progress
from ollaya.teaching.fitting.kernel import Kernel, fit_supervised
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
    # The indexes of the texts that were measured, and a row of probabilities for each.
    measured: list[int]
    probabilities: Floats
    # Every text's, if the head learnt from the unlabelled ones too.
    pseudo_labels: Indexes | None = None
    # What answers in the head's place, where the model has a base or reads numbers.
    stack: Stack | None = None

    @property
    def knows_nothing(self) -> bool:
        """Whether it had neither labels enough nor any other start."""
        return not (self.measured or self.stack) and self.pseudo_labels is None


def fit_questions(
    questions: Sequence[Question], kernel: Kernel, seed: int, progress: Progress
) -> list[QuestionFit]:
    landmarks = kernel.landmarks
    semi_supervised = None
    if any(text.is_unlabelled for text in landmarks.texts):
        progress.count("finding neighbours", 0, 1)
        embeddings = landmarks.features.embeddings
        semi_supervised = SemiSupervised(embeddings, kernel.matrix, landmarks.indexes)
        progress.count("finding neighbours", 1, 1)
    fits = []
    for done, question in enumerate(questions):
        progress.count("fitting", done, len(questions))
        fits.append(_fit_question(question, kernel, semi_supervised, seed))
    progress.count("fitting", len(questions), len(questions))
    return fits


def predict(head: KernelHead, question: Question, kernel_rows: Floats) -> Floats:
    """Return the probabilities that a head gives for these texts."""
    logits = head.logits(head.scores(kernel_rows, matrix_product), question.type == "score")
    return np.exp(log_softmax(logits))


def _fit_question(
    question: Question, kernel: Kernel, semi_supervised: SemiSupervised | None, seed: int
) -> QuestionFit:
    texts = kernel.landmarks.texts
    labelled = [index for index, text in enumerate(texts) if text.labels(question)]
    has_enough = len(labelled) >= FEWEST_ROWS
    pseudo_labels = None
    if semi_supervised and (has_enough or _has_seeds(texts, question)):
        head_fit, pseudo_labels = _better_fit(question, kernel, semi_supervised, labelled, seed)
    elif sum(len(texts[index].labels(question)) for index in labelled) >= FEWEST_ROWS:
        head_fit = fit_supervised(question, kernel, labelled, seed)
    else:
        head_fit = _even_fit(question, len(kernel.vectors))
    measured = labelled[: len(head_fit.held_out)]
    return QuestionFit(question, head_fit, measured, head_fit.held_out, pseudo_labels)


def _has_seeds(texts: Sequence[Text], question: Question) -> bool:
    """Whether something other than labels says what each option means."""
    named_options = sum(question.id in text.name_of for text in texts)
    has_pseudo_labels = any(question.id in text.pseudo_labels for text in texts)
    return named_options == len(question.options) or has_pseudo_labels


def _even_fit(question: Question, landmarks: int) -> HeadFit:
    """Return a head that gives every option the same probability."""
    options = len(question.options)
    prior = np.full(options, 1 / options)
    link = np.zeros(link_inputs(prior[None], prior, question.type == "score").shape[2])
    head = KernelHead(np.zeros((landmarks, options)), prior, link)
    return HeadFit(head, 0.0, np.empty((0, options)), np.empty(0, np.intp), np.empty(0))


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
        if question.id in texts[index].name_of
        or (question.id in texts[index].pseudo_labels and not is_measured)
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
