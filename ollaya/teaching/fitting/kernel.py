"""The kernel matrix: every text's similarity to the landmarks, which are its Nyström points."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ollaya.core.questions import Question
from ollaya.layouts.taught.landmarks import Floats, as_stored, similarities
from ollaya.layouts.taught.spelling import NgramIndex
from ollaya.store.progress import Progress
from ollaya.teaching.features import Features
from ollaya.teaching.fitting.link import Indexes
from ollaya.teaching.fitting.ridge import HeadFit, Problem, fit_head
from ollaya.teaching.texts import Text, targets_of
from ollaya.util.blocks import blocks

Mask = NDArray[np.bool_]

# This bounds a model's size and its time per answer. Further rows still teach, through these.
MOST_LANDMARKS = 2048
# Similarity falls to e^-1.5 at the mean distance between texts, whatever the encoder's scale.
_FALL = 1.5
_LEAST_DISTANCE = 0.01
_TEXTS_AT_ONCE = 256


class Landmarks(NamedTuple):
    """The Nyström points, with the training texts that they were chosen from."""

    features: Features
    # The landmarks' indexes among the texts.
    indexes: Indexes
    spellings: NgramIndex
    # For each text. Those with the same number are near-copies.
    groups: Indexes

    @classmethod
    def choose(
        cls, features: Features, questions: Sequence[Question], groups: Indexes, seed: int
    ) -> Self:
        indexes = _landmark_indexes(features.texts, questions, seed)
        spellings = NgramIndex.of([features.texts[index].grams for index in indexes])
        return cls(features, indexes, spellings, groups)

    @property
    def texts(self) -> Sequence[Text]:
        return self.features.texts


class Kernel(NamedTuple):
    """The texts' similarities to the landmarks, by one reader's vectors."""

    landmarks: Landmarks
    # The landmarks' own vectors.
    vectors: Floats
    sharpness: float
    # [texts, landmarks]
    matrix: Floats
    # Each text's best cosine to a landmark that is no near-copy of it.
    nearest: Floats


def sharpness_of(landmarks: Floats) -> float:
    """Return how fast similarity falls with the cosine: the inverse of the kernel's bandwidth."""
    centre = landmarks.mean(axis=0)
    return round(_FALL / max(1 - float(centre @ centre), _LEAST_DISTANCE), 4)


def mean_distance(sharpness: float) -> float:
    """Return 1 less the mean cosine among the landmarks that gave this sharpness."""
    return _FALL / sharpness


def kernel_of(
    landmarks: Landmarks, vectors: Floats, progress: Progress, out: Floats | None = None
) -> Kernel:
    """Return the kernel matrix of these vectors, one for each text. They are overwritten.

    `out` is a matrix that is no longer needed, whose memory it then takes.
    """
    texts = landmarks.texts
    groups = landmarks.groups
    own = as_stored(vectors[landmarks.indexes])
    vectors[landmarks.indexes] = own
    sharpness = sharpness_of(own)
    # It holds cosines at first, and each block then becomes similarities.
    matrix = np.matmul(vectors, own.T, out=out)
    nearest = np.empty(len(texts))
    for block in blocks(len(texts), _TEXTS_AT_ONCE):
        is_own_group = groups[block, None] == groups[landmarks.indexes]
        nearest[block] = np.where(is_own_group, -1, matrix[block]).max(axis=1)
        spelling = landmarks.spellings.likeness([text.grams for text in texts[block]])
        matrix[block] = similarities(matrix[block], spelling, sharpness)
        progress.count("comparing", min(block.stop, len(texts)), len(texts))
    return Kernel(landmarks, own, sharpness, matrix, nearest)


def fit_supervised(
    question: Question, kernel: Kernel, rows: list[int], seed: int, targets: Floats | None = None
) -> HeadFit:
    """Fit a head to the texts at these indexes and to the options' names.

    `targets` stand in for those texts' labels.
    """
    landmarks = kernel.landmarks
    texts = landmarks.texts
    names = [index for index, text in enumerate(texts) if question.id in text.name_of]
    training = [*rows, *names]
    _, columns, landmark_rows = np.intersect1d(landmarks.indexes, training, return_indices=True)
    if targets is None:
        targets = targets_of([texts[index] for index in rows], question)
    problem = Problem(
        kernel=kernel.matrix,
        rows=np.array(training, np.intp),
        columns=columns,
        landmark_rows=landmark_rows,
        targets=np.concatenate([targets, targets_of([texts[index] for index in names], question)]),
        labelled=len(rows),
        ordered=question.type == "score",
        groups=landmarks.groups[rows],
    )
    return fit_head(problem, seed)


def _landmark_indexes(texts: Sequence[Text], questions: Sequence[Question], seed: int) -> Indexes:
    """Choose the texts to keep, one per label in turn, so that rare labels keep all theirs."""
    by_label: dict[tuple[str, int], list[int]] = {}
    for index in np.random.default_rng(seed).permutation(len(texts)).tolist():
        for question in questions:
            for label in texts[index].labels(question)[:1]:
                by_label.setdefault((question.id, label), []).append(index)
    in_turn = (index for turn in zip_longest(*by_label.values()) for index in turn)
    names = [index for index, text in enumerate(texts) if text.name_of][: MOST_LANDMARKS // 4]
    ranked = list(dict.fromkeys([*names, *(index for index in in_turn if index is not None)]))
    ranked += (index for index, text in enumerate(texts) if text.is_unlabelled)
    return np.sort(ranked[:MOST_LANDMARKS])
