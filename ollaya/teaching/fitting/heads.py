"""From encoded texts to a taught model's numbers: landmarks, scope, heads and thresholds."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import asdict, evolve, frozen
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from ollaya.core.questions import Question
from ollaya.core.results import Abstain
from ollaya.evaluation import metrics
from ollaya.evaluation.outcomes import OnProgress, Outcome
from ollaya.layouts.taught.landmarks import Arrays, Floats, Head, Way, pack
from ollaya.layouts.taught.spelling import Spellings
from ollaya.teaching.fitting import fast_path as quick_way
from ollaya.teaching.fitting import near_copies
from ollaya.teaching.fitting import semi_supervised as spread_heads
from ollaya.teaching.fitting.kernel import (
    MOST_LANDMARKS,
    Landmarks,
    compare,
    landmark_indexes,
)
from ollaya.teaching.fitting.question import FEWEST_ROWS, Learnt, learn
from ollaya.teaching.texts import Text
from ollaya.util import machine
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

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
    # The share of the rows that took the quick way when held out.
    quick_share: float


def require_memory(texts: int, questions: Sequence[Question]) -> None:
    """Raise now if fitting would run out of memory, as encoding comes first and takes long."""
    landmarks, options = min(texts, MOST_LANDMARKS), [len(q.options) for q in questions]
    # Two copies of the similarities; embeddings and outcomes; a head's scores; its eigenvectors.
    for_a_text = 8 * landmarks + 12_000 + sum(400 + 40 * n for n in options) + 100 * max(options)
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
        chosen, alike = landmark_indexes(texts, questions, seed), near_copies.find(texts, questions)
        spellings = Spellings.of([texts[index].grams for index in chosen])
        landmarks = Landmarks(texts, chosen, spellings, alike.groups)
        full = _fit_full_way(landmarks, questions, seed, on_progress)
        quick = None
        # One threshold does not fit two sets of heads, and would decline more rows than it need.
        if precision is None:
            machine.return_freed_memory()
            quick = quick_way.fit(landmarks, full.learnt, full.in_scope, seed, on_progress)
    fitted_questions = [
        _measured(each, texts, precision) for each in (quick.learnt if quick else full.learnt)
    ]
    fields: JsonObject = {
        "sharpness": full.sharpness,
        "least_cosine": round(full.least_cosine - 5e-5, 4),
        "thresholds": {
            each.question.id: each.threshold
            for each in fitted_questions
            if each.threshold is not None
        },
        "cues": {each.question.id: each.cues for each in full.learnt if each.cues},
    }
    if unlabelled := sum(texts[index].is_unlabelled for index in chosen):
        fields["unlabelled_landmarks"] = unlabelled
    arrays = Arrays(spellings, Way(full.vectors, [each.head for each in fitted_questions]))
    if quick:
        fields["quick"] = asdict(quick.limits)
        arrays = arrays._replace(quick=quick.way, centre=quick.centre)
    return Fit(fitted_questions, fields, pack(arrays), alike, quick.share if quick else 0.0)


class _FullWay(NamedTuple):
    """What is fitted on the network's embeddings."""

    vectors: Floats
    sharpness: float
    least_cosine: float
    # For each text.
    in_scope: NDArray[np.bool_]
    learnt: list[Learnt]


def _fit_full_way(
    landmarks: Landmarks, questions: Sequence[Question], seed: int, on_progress: OnProgress
) -> _FullWay:
    texts = landmarks.texts
    compared = compare(landmarks, np.array([text.embedding for text in texts]), on_progress)
    of_rows = np.sort(compared.nearest[[bool(text.copies) for text in texts]])
    # A new text is as likely as any taught one to be among the most unusual.
    least = float(of_rows[max(0, int(_DECLINED_SHARE * (len(of_rows) + 1)) - 1)])
    in_scope, spreader = compared.nearest >= least, None
    if any(text.is_unlabelled for text in texts):
        on_progress("finding neighbours", 0, 1)
        vectors = np.array([text.embedding for text in texts])
        spreader = spread_heads.SpreadFitter(vectors, compared.similarities, landmarks.chosen)
        on_progress("finding neighbours", 1, 1)
    learnt = []
    for done, question in enumerate(questions):
        on_progress("fitting", done, len(questions))
        is_last = question is questions[-1]
        learnt.append(learn(question, compared, spreader, in_scope, seed, is_last=is_last))
    on_progress("fitting", len(questions), len(questions))
    return _FullWay(compared.vectors, compared.sharpness, least, in_scope, learnt)


def _outcomes_by_fold(learnt: Learnt, texts: Sequence[Text]) -> dict[int, list[Outcome]]:
    question, by_fold = learnt.question, dict[int, list[Outcome]]()
    for line, index in enumerate(learnt.rows):
        shares = learnt.probabilities[line].tolist()
        abstain: Abstain | None = None if learnt.stands[line] else "out_of_scope"
        by_label = {e.labels.get(question.id): e for e in reversed(texts[index].copies)}
        by_fold.setdefault(int(learnt.fitted.folds[line]), []).extend(
            Outcome(e, question, shares, abstain=abstain)
            for label, e in by_label.items()
            if label is not None
        )
    return by_fold


def _measured(learnt: Learnt, texts: Sequence[Text], precision: float | None) -> FittedQuestion:
    by_fold, fitted = _outcomes_by_fold(learnt, texts), learnt.fitted
    outcomes = [outcome for group in by_fold.values() for outcome in group]
    measured = FittedQuestion(
        learnt.question, fitted.head, fitted.penalty, None, outcomes, learnt.learnt_from_unlabelled
    )
    if precision is None:
        return measured
    gated: list[Outcome] = []
    for fold, group in by_fold.items():
        others = [outcome for key in by_fold if key != fold for outcome in by_fold[key]]
        least = _threshold(others, precision)
        gated += (
            evolve(o, abstain=o.abstain or "low_confidence") if o.confidence < least else o
            for o in group
        )
    return evolve(measured, threshold=_threshold(outcomes, precision), outcomes=gated)


def _threshold(outcomes: Sequence[Outcome], precision: float) -> float:
    """Return the lowest confidence that reaches the precision, or 1 if none does."""
    cut = metrics.widest_cut([outcome for outcome in outcomes if not outcome.abstain], precision)
    return cut.confidence if cut else 1.0
