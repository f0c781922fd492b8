"""From encoded texts to a taught model's numbers: landmarks, scope, heads and thresholds."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ollaya.core.questions import Question
from ollaya.layouts.taught.landmarks import Floats, Head, Landmarks, pack
from ollaya.tuning import metrics
from ollaya.tuning.heads import Indexes, Problem, fit_head
from ollaya.tuning.outcomes import OnProgress, Outcome
from ollaya.tuning.texts import Text
from ollaya.util.jsontext import JsonObject

# This bounds a model's size and its time per answer. Further rows still teach, through these.
MOST_LANDMARKS = 2048
_DECLINED_SHARE = 0.05
# Similarity falls to e^-1.5 at the mean distance between texts, whatever the encoder's scale.
_FALL, _LEAST_DISTANCE = 1.5, 0.01


@frozen
class FittedQuestion:
    """One question's head, with its cross-validated outcomes."""

    question: Question
    head: Head
    penalty: float
    threshold: float | None
    # One for each text and label, from a fit and from choices that left that text out.
    outcomes: list[Outcome]

    @property
    def commonest_share(self) -> float:
        return max(Counter(o.label for o in self.outcomes).values()) / len(self.outcomes)


@frozen
class Fit:
    """All that teaching fits."""

    fitted_questions: list[FittedQuestion]
    # Fields of the decision layer, and the heads layer.
    fields: JsonObject
    heads: bytes


def fit(
    texts: Sequence[Text],
    questions: Sequence[Question],
    precision: float | None,
    seed: int,
    on_progress: OnProgress,
) -> Fit:
    # BLAS threads spin while they wait for each other, which crawls on a busy machine.
    with threadpool_limits(1):
        chosen = _landmark_indexes(texts, questions, seed)
        landmarks = Landmarks.of(
            np.array([texts[index].embedding for index in chosen]),
            [texts[index].grams for index in chosen],
        )
        centre = landmarks.vectors.mean(axis=0)
        sharpness = round(_FALL / max(1 - float(centre @ centre), _LEAST_DISTANCE), 4)
        similarities, nearest = _compare(texts, landmarks, chosen, sharpness, on_progress)
        of_rows = np.sort(nearest[[bool(text.copies) for text in texts]])
        # A new text is as likely as any taught one to be among the most unusual.
        least = float(of_rows[max(0, int(_DECLINED_SHARE * (len(of_rows) + 1)) - 1)])
        fitted_questions = []
        for done, question in enumerate(questions):
            on_progress("fitting", done, len(questions))
            fitted_questions.append(
                _fit_question(
                    question, texts, similarities, chosen, nearest >= least, precision, seed
                )
            )
        on_progress("fitting", len(questions), len(questions))
    fields = {
        "sharpness": sharpness,
        "least_cosine": round(least - 5e-5, 4),
        "thresholds": {
            each.question.id: each.threshold
            for each in fitted_questions
            if each.threshold is not None
        },
    }
    return Fit(
        fitted_questions, fields, pack(landmarks, [learnt.head for learnt in fitted_questions])
    )


def _landmark_indexes(texts: Sequence[Text], questions: Sequence[Question], seed: int) -> Indexes:
    """Choose the rows to keep, one per label in turn, so that rare labels keep all theirs."""
    groups: dict[tuple[str, int], list[int]] = {}
    for index in np.random.default_rng(seed).permutation(len(texts)).tolist():
        for question in questions:
            for label in texts[index].labels(question)[:1]:
                groups.setdefault((question.id, label), []).append(index)
    in_turn = (index for turn in zip_longest(*groups.values()) for index in turn)
    names = [index for index, text in enumerate(texts) if text.names][: MOST_LANDMARKS // 4]
    ranked = list(dict.fromkeys([*names, *(index for index in in_turn if index is not None)]))
    return np.sort(ranked[:MOST_LANDMARKS])


def _compare(
    texts: Sequence[Text],
    landmarks: Landmarks,
    chosen: Indexes,
    sharpness: float,
    on_progress: OnProgress,
) -> tuple[Floats, Floats]:
    """Return each text's similarity to each landmark, and its cosine to the nearest other."""
    similarities = np.array([text.embedding for text in texts])
    similarities[chosen] = landmarks.vectors
    similarities = similarities @ landmarks.vectors.T
    nearest, column_of = np.empty(len(texts)), {int(p): i for i, p in enumerate(chosen)}
    for index, text in enumerate(texts):
        cosines = similarities[index].copy()
        similarities[index] = landmarks.similarities(cosines, text.grams, sharpness)
        if index in column_of:
            cosines[column_of[index]] = -1
        nearest[index] = cosines.max()
        if index % 256 == 0 or index == len(texts) - 1:
            on_progress("comparing", index + 1, len(texts))
    return similarities, nearest


def _fit_question(
    question: Question,
    texts: Sequence[Text],
    similarities: Floats,
    chosen: Indexes,
    in_scope: NDArray[np.bool_],
    precision: float | None,
    seed: int,
) -> FittedQuestion:
    rows = [index for index, text in enumerate(texts) if text.labels(question)]
    lines = [*rows, *(index for index, text in enumerate(texts) if question.id in text.names)]
    targets = np.zeros((len(lines), len(question.options)))
    for target, index in zip(targets, lines, strict=True):
        labels = texts[index].labels(question) or [texts[index].names[question.id]]
        np.add.at(target, labels, 1 / len(labels))
    _, columns, own_lines = np.intersect1d(chosen, lines, return_indices=True)
    base = [texts[p].base_logits[question.id] for p in rows if texts[p].base_logits]
    problem = Problem(
        similarities[lines],
        columns,
        own_lines,
        targets,
        len(rows),
        np.array(base) if base else None,
        ordered=question.type == "score",
    )
    fitted = fit_head(problem, seed)
    by_fold: dict[int, list[Outcome]] = {}
    for index, shares, fold in zip(rows, fitted.held_out, fitted.folds.tolist(), strict=True):
        by_label = {e.labels.get(question.id): e for e in reversed(texts[index].copies)}
        by_fold.setdefault(fold, []).extend(
            Outcome(
                e, question, shares.tolist(), abstain=None if in_scope[index] else "out_of_scope"
            )
            for label, e in by_label.items()
            if label is not None
        )
    outcomes = [outcome for group in by_fold.values() for outcome in group]
    if precision is None:
        return FittedQuestion(question, fitted.head, fitted.penalty, None, outcomes)
    gated: list[Outcome] = []
    for fold, group in by_fold.items():
        others = [outcome for key in by_fold if key != fold for outcome in by_fold[key]]
        least = _threshold(others, precision)
        gated += (
            evolve(o, abstain=o.abstain or "low_confidence") if o.confidence < least else o
            for o in group
        )
    return FittedQuestion(
        question, fitted.head, fitted.penalty, _threshold(outcomes, precision), gated
    )


def _threshold(outcomes: Sequence[Outcome], precision: float) -> float:
    """Return the lowest confidence that reaches the precision, or 1 if none does."""
    cut = metrics.widest_cut([outcome for outcome in outcomes if not outcome.abstain], precision)
    return cut.confidence if cut else 1.0
