"""Chooses the landmarks among the texts, and compares every text with them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ollaya.core.questions import Question
from ollaya.layouts.taught.landmarks import Floats, Landmarks
from ollaya.tuning import spread_heads
from ollaya.tuning.heads import Fitted, Indexes, Problem, fit_head
from ollaya.tuning.outcomes import OnProgress
from ollaya.tuning.texts import Text, targets_of

# This bounds a model's size and its time per answer. Further rows still teach, through these.
MOST_LANDMARKS = 2048
# Similarity falls to e^-1.5 at the mean distance between texts, whatever the encoder's scale.
_FALL, _LEAST_DISTANCE = 1.5, 0.01


def sharpness_of(landmarks: Landmarks) -> float:
    centre = landmarks.vectors.mean(axis=0)
    return round(_FALL / max(1 - float(centre @ centre), _LEAST_DISTANCE), 4)


def landmark_indexes(texts: Sequence[Text], questions: Sequence[Question], seed: int) -> Indexes:
    """Choose the rows to keep, one per label in turn, so that rare labels keep all theirs."""
    groups: dict[tuple[str, int], list[int]] = {}
    for index in np.random.default_rng(seed).permutation(len(texts)).tolist():
        for question in questions:
            for label in texts[index].labels(question)[:1]:
                groups.setdefault((question.id, label), []).append(index)
    in_turn = (index for turn in zip_longest(*groups.values()) for index in turn)
    names = [index for index, text in enumerate(texts) if text.names][: MOST_LANDMARKS // 4]
    ranked = list(dict.fromkeys([*names, *(index for index in in_turn if index is not None)]))
    ranked += (index for index, text in enumerate(texts) if text.is_unlabelled)
    return np.sort(ranked[:MOST_LANDMARKS])


def compare(
    texts: Sequence[Text],
    landmarks: Landmarks,
    chosen: Indexes,
    groups: Indexes,
    sharpness: float,
    on_progress: OnProgress,
) -> tuple[Floats, Floats]:
    """Return each text's similarity to each landmark, and its best cosine in another group."""
    similarities = np.array([text.embedding for text in texts])
    similarities[chosen] = landmarks.vectors
    similarities = similarities @ landmarks.vectors.T
    nearest, landmark_groups = np.empty(len(texts)), groups[chosen]
    for index, text in enumerate(texts):
        cosines = similarities[index].copy()
        similarities[index] = landmarks.similarities(cosines, text.grams, sharpness)
        cosines[landmark_groups == groups[index]] = -1
        nearest[index] = cosines.max()
        if index % 256 == 0 or index == len(texts) - 1:
            on_progress("comparing", index + 1, len(texts))
    return similarities, nearest


class Compared(NamedTuple):
    """The texts, with what all questions need to know of them."""

    texts: Sequence[Text]
    # [texts, landmarks], and the landmarks' indexes among the texts.
    similarities: Floats
    chosen: Indexes
    groups: Indexes
    in_scope: NDArray[np.bool_]
    # None without unlabelled texts.
    spreader: spread_heads.SpreadFitter | None


def plain_fit(question: Question, compared: Compared, rows: list[int], seed: int) -> Fitted:
    texts = compared.texts
    lines = [*rows, *(index for index, text in enumerate(texts) if question.id in text.names)]
    _, columns, own_lines = np.intersect1d(compared.chosen, lines, return_indices=True)
    base = [texts[p].base_logits[question.id] for p in rows if texts[p].base_logits]
    problem = Problem(
        compared.similarities[lines],
        columns,
        own_lines,
        targets_of([texts[index] for index in lines], question),
        len(rows),
        np.array(base) if base else None,
        ordered=question.type == "score",
        groups=compared.groups[rows],
    )
    return fit_head(problem, seed)
