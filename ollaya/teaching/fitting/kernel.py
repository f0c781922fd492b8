"""Chooses the landmarks among the texts, and compares every text with them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from ollaya.core.questions import Question
from ollaya.evaluation.outcomes import OnProgress
from ollaya.layouts.taught.landmarks import Floats, as_stored, similarities
from ollaya.layouts.taught.spelling import Spellings
from ollaya.teaching.fitting.ridge import Fitted, Indexes, Problem, fit_head
from ollaya.teaching.texts import Text, targets_of

# This bounds a model's size and its time per answer. Further rows still teach, through these.
MOST_LANDMARKS = 2048
# Similarity falls to e^-1.5 at the mean distance between texts, whatever the encoder's scale.
_FALL, _LEAST_DISTANCE = 1.5, 0.01
_TEXTS_AT_ONCE = 256


def sharpness_of(landmarks: Floats) -> float:
    centre = landmarks.mean(axis=0)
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


class Landmarks(NamedTuple):
    """The texts, and those of them that the model keeps."""

    texts: Sequence[Text]
    # The landmarks' indexes among the texts.
    chosen: Indexes
    spellings: Spellings
    # For each text. Those with the same number are near-copies.
    groups: Indexes


class Compared(NamedTuple):
    """How like each landmark each text is, by vectors of one kind."""

    landmarks: Landmarks
    # The landmarks' own.
    vectors: Floats
    sharpness: float
    # [texts, landmarks]
    similarities: Floats
    # Each text's best cosine to a landmark of another group.
    nearest: Floats


def compare(landmarks: Landmarks, vectors: Floats, on_progress: OnProgress) -> Compared:
    """Compare the texts by these vectors, which are overwritten."""
    texts, chosen, spellings, groups = landmarks
    vectors[chosen] = own = as_stored(vectors[chosen])
    sharpness, found, nearest = sharpness_of(own), vectors @ own.T, np.empty(len(texts))
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        block = slice(start, start + _TEXTS_AT_ONCE)
        is_own_group = groups[block, None] == groups[chosen]
        nearest[block] = np.where(is_own_group, -1, found[block]).max(axis=1)
        spelling = spellings.likeness([text.grams for text in texts[block]])
        found[block] = similarities(found[block], spelling, sharpness)
        on_progress("comparing", min(block.stop, len(texts)), len(texts))
    return Compared(landmarks, own, sharpness, found, nearest)


def plain_fit(
    question: Question,
    compared: Compared,
    rows: list[int],
    seed: int,
    targets: Floats | None = None,
    *,
    is_last: bool = False,
) -> Fitted:
    """Fit a head to these rows and the options' names. `targets` stand in for their labels.

    If it `is_last`, the similarities may be overwritten, which saves a copy of the largest array.
    """
    texts, chosen, _, groups = compared.landmarks
    names = [index for index, text in enumerate(texts) if question.id in text.names]
    lines = [*rows, *names]
    _, columns, own_lines = np.intersect1d(chosen, lines, return_indices=True)
    base = [texts[p].base_logits[question.id] for p in rows if texts[p].base_logits]
    if targets is None:
        targets = targets_of([texts[index] for index in rows], question)
    has_all = lines == list(range(len(texts)))
    problem = Problem(
        compared.similarities if is_last and has_all else compared.similarities[lines],
        columns,
        own_lines,
        np.concatenate([targets, targets_of([texts[index] for index in names], question)]),
        len(rows),
        np.array(base) if base else None,
        ordered=question.type == "score",
        groups=groups[rows],
    )
    return fit_head(problem, seed)
