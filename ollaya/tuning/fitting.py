"""From encoded texts to a taught model's numbers: landmarks, scope, heads and thresholds."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ollaya.core.questions import Question
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.landmarks import Floats, Head, Landmarks, pack
from ollaya.layouts.taught.negation import Cues
from ollaya.tuning import metrics, near_copies
from ollaya.tuning.heads import Fitted, Indexes, Problem, fit_head
from ollaya.tuning.outcomes import OnProgress, Outcome
from ollaya.tuning.texts import Text
from ollaya.util import machine
from ollaya.util.errors import InvalidInput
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
    # For each option. None with a base, which reads a negation itself, and for photos.
    cues: list[Cues] | None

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
    alike: near_copies.NearCopies


def require_memory(texts: int, questions: Sequence[Question]) -> None:
    """Raise now if fitting would run out of memory, as encoding comes first and takes long."""
    landmarks, options = min(texts, MOST_LANDMARKS), [len(q.options) for q in questions]
    # Two copies of the similarities; embeddings and outcomes; a head's scores; its eigenvectors.
    for_a_text = 8 * landmarks + 6000 + sum(400 + 40 * n for n in options) + 100 * max(options)
    needed = texts * for_a_text + 36 * landmarks**2
    if needed > (available := machine.available_here()):
        raise InvalidInput(
            f"teaching {texts:,} rows needs about {needed / 1e6:,.0f} MB of memory, and "
            f"{available / 1e6:,.0f} MB is available; teach a sample, or on a larger machine"
        )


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
        alike = near_copies.find(texts, questions)
        similarities, nearest = _compare(
            texts, landmarks, chosen, alike.groups, sharpness, on_progress
        )
        of_rows = np.sort(nearest[[bool(text.copies) for text in texts]])
        # A new text is as likely as any taught one to be among the most unusual.
        least = float(of_rows[max(0, int(_DECLINED_SHARE * (len(of_rows) + 1)) - 1)])
        fitted_questions = []
        for done, question in enumerate(questions):
            on_progress("fitting", done, len(questions))
            fitted_questions.append(
                _fit_question(
                    question,
                    texts,
                    similarities,
                    chosen,
                    alike.groups,
                    nearest >= least,
                    precision,
                    seed,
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
        "cues": {each.question.id: each.cues for each in fitted_questions if each.cues},
    }
    return Fit(
        fitted_questions,
        fields,
        pack(landmarks, [learnt.head for learnt in fitted_questions]),
        alike,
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


def _fit_question(
    question: Question,
    texts: Sequence[Text],
    similarities: Floats,
    chosen: Indexes,
    groups: Indexes,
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
        groups=groups[rows],
    )
    fitted = fit_head(problem, seed)
    cues, contradicted = None, np.zeros(len(rows), np.bool_)
    if not (base or texts[rows[0]].copies[0].photo):
        cues, contradicted = _cues(question, [texts[index] for index in rows], fitted)
    by_fold: dict[int, list[Outcome]] = {}
    for line, index in enumerate(rows):
        shares = fitted.held_out[line]
        if contradicted[line]:
            shares = shares**negation.DOUBTED_SCALE / (shares**negation.DOUBTED_SCALE).sum()
        stands = in_scope[index] and not contradicted[line]
        by_label = {e.labels.get(question.id): e for e in reversed(texts[index].copies)}
        by_fold.setdefault(int(fitted.folds[line]), []).extend(
            Outcome(e, question, shares.tolist(), abstain=None if stands else "out_of_scope")
            for label, e in by_label.items()
            if label is not None
        )
    outcomes = [outcome for group in by_fold.values() for outcome in group]
    if precision is None:
        return FittedQuestion(question, fitted.head, fitted.penalty, None, outcomes, cues)
    gated: list[Outcome] = []
    for fold, group in by_fold.items():
        others = [outcome for key in by_fold if key != fold for outcome in by_fold[key]]
        least = _threshold(others, precision)
        gated += (
            evolve(o, abstain=o.abstain or "low_confidence") if o.confidence < least else o
            for o in group
        )
    return FittedQuestion(
        question, fitted.head, fitted.penalty, _threshold(outcomes, precision), gated, cues
    )


def _cues(
    question: Question, texts: Sequence[Text], fitted: Fitted
) -> tuple[list[Cues], NDArray[np.bool_]]:
    """Return the options' cues, and which rows contradict those that the other folds give."""
    rows = [(negation.polarity(t.copies[0].text), t.labels(question)[0]) for t in texts]
    contradicted, options = np.zeros(len(rows), np.bool_), len(question.options)
    for fold in np.unique(fitted.folds):
        others = [rows[line] for line in np.flatnonzero(fitted.folds != fold)]
        cues = negation.cues_by_option(others, options)
        for line in np.flatnonzero(fitted.folds == fold):
            answer = int(fitted.held_out[line].argmax())
            contradicted[line] = negation.contradicts(rows[line][0], cues[answer])
    return negation.cues_by_option(rows, options), contradicted


def _threshold(outcomes: Sequence[Outcome], precision: float) -> float:
    """Return the lowest confidence that reaches the precision, or 1 if none does."""
    cut = metrics.widest_cut([outcome for outcome in outcomes if not outcome.abstain], precision)
    return cut.confidence if cut else 1.0
