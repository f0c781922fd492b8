"""From encoded texts to a taught model's numbers: landmarks, scope, heads and thresholds."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ollaya.core.questions import Question
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.landmarks import Head, Landmarks, pack
from ollaya.layouts.taught.negation import Cues
from ollaya.tuning import metrics, near_copies, spread_heads, spreading
from ollaya.tuning.comparing import (
    MOST_LANDMARKS,
    Compared,
    compare,
    landmark_indexes,
    plain_fit,
    sharpness_of,
)
from ollaya.tuning.heads import Fitted, Indexes
from ollaya.tuning.outcomes import OnProgress, Outcome
from ollaya.tuning.texts import Text, targets_of
from ollaya.util import machine
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

# With fewer labelled rows, nothing is measured.
FEWEST_ROWS = 10
_DECLINED_SHARE = 0.05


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
    learnt_from_unlabelled: bool = False

    @property
    def ordinary_outcomes(self) -> list[Outcome]:
        """Those that show its accuracy. Rows that were chosen for being hard would mislead."""
        found = [outcome for outcome in self.outcomes if not outcome.example.is_chosen]
        return found if len(found) >= min(FEWEST_ROWS, len(self.outcomes)) else []

    @property
    def commonest_share(self) -> float:
        counts = Counter(outcome.label for outcome in self.ordinary_outcomes)
        return max(counts.values()) / counts.total()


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
    for_a_text = 8 * landmarks + 9000 + sum(400 + 40 * n for n in options) + 100 * max(options)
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
    """Fit every question. Any unlabelled texts come after all the others."""
    # BLAS threads spin while they wait for each other, which crawls on a busy machine.
    with threadpool_limits(1):
        chosen = landmark_indexes(texts, questions, seed)
        landmarks = Landmarks.of(
            np.array([texts[index].embedding for index in chosen]),
            [texts[index].grams for index in chosen],
        )
        sharpness = sharpness_of(landmarks)
        alike = near_copies.find(texts, questions)
        similarities, nearest = compare(
            texts, landmarks, chosen, alike.groups, sharpness, on_progress
        )
        of_rows = np.sort(nearest[[bool(text.copies) for text in texts]])
        # A new text is as likely as any taught one to be among the most unusual.
        least = float(of_rows[max(0, int(_DECLINED_SHARE * (len(of_rows) + 1)) - 1)])
        spreader = None
        if any(text.is_unlabelled for text in texts):
            on_progress("finding neighbours", 0, 1)
            vectors = np.array([text.embedding for text in texts])
            spreader = spread_heads.SpreadFitter(vectors, similarities, chosen)
            on_progress("finding neighbours", 1, 1)
        compared = Compared(texts, similarities, chosen, alike.groups, nearest >= least, spreader)
        fitted_questions = []
        for done, question in enumerate(questions):
            on_progress("fitting", done, len(questions))
            fitted_questions.append(_fit_question(question, compared, precision, seed))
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
    if unlabelled := sum(texts[index].is_unlabelled for index in chosen):
        fields["unlabelled_landmarks"] = unlabelled
    return Fit(
        fitted_questions,
        fields,
        pack(landmarks, [learnt.head for learnt in fitted_questions]),
        alike,
    )


def _best_fit(
    question: Question, compared: Compared, rows: list[int], seed: int
) -> tuple[Fitted, Indexes | None]:
    """Return the head, and every text's guessed option if the head learnt from those."""
    if not compared.spreader:
        return plain_fit(question, compared, rows, seed), None
    texts, is_measured = compared.texts, len(rows) >= FEWEST_ROWS
    others = (
        index
        for index in compared.chosen
        if question.id in texts[index].names or question.id in texts[index].guesses
    )
    lines = np.array(list(dict.fromkeys([*rows, *others])), np.intp)
    known = spreading.Known(
        lines,
        targets_of([texts[index] for index in lines], question),
        compared.similarities[:, compared.chosen.searchsorted(lines)],
    )
    is_ordinary = np.array([texts[index].is_ordinary for index in rows], np.bool_)
    fitted, guesses = compared.spreader.fit(
        spread_heads.Labels(known, is_ordinary, compared.groups[rows]),
        seed,
        ordered=question.type == "score",
        measure=is_measured,
    )
    if is_measured:
        plain = plain_fit(question, compared, rows, seed)
        if spread_heads.is_clearly_better(plain, fitted, known.targets[: len(rows)]):
            return plain, None
    return fitted, guesses


def _fit_question(
    question: Question, compared: Compared, precision: float | None, seed: int
) -> FittedQuestion:
    texts, in_scope = compared.texts, compared.in_scope
    rows = [index for index, text in enumerate(texts) if text.labels(question)]
    fitted, guesses = _best_fit(question, compared, rows, seed)
    rows = rows[: len(fitted.held_out)]
    cues, contradicted = None, np.zeros(len(rows), np.bool_)
    if not (texts[0].base_logits or texts[0].is_photo):
        guessed = [] if guesses is None else zip(texts, guesses.tolist(), strict=True)
        more = [(text.polarity, guess) for text, guess in guessed if text.is_unlabelled]
        cues, contradicted = _cues(question, [texts[index] for index in rows], more, fitted)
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
    learnt = FittedQuestion(
        question, fitted.head, fitted.penalty, None, outcomes, cues, guesses is not None
    )
    if precision is None:
        return learnt
    gated: list[Outcome] = []
    for fold, group in by_fold.items():
        others = [outcome for key in by_fold if key != fold for outcome in by_fold[key]]
        least = _threshold(others, precision)
        gated += (
            evolve(o, abstain=o.abstain or "low_confidence") if o.confidence < least else o
            for o in group
        )
    return evolve(learnt, threshold=_threshold(outcomes, precision), outcomes=gated)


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


def _threshold(outcomes: Sequence[Outcome], precision: float) -> float:
    """Return the lowest confidence that reaches the precision, or 1 if none does."""
    cut = metrics.widest_cut([outcome for outcome in outcomes if not outcome.abstain], precision)
    return cut.confidence if cut else 1.0
