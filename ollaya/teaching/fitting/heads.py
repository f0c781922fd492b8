"""From features to a taught model's numbers: landmarks, scope, heads and thresholds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import asdict, evolve, frozen
from threadpoolctl import threadpool_limits

from ollaya.core.questions import Question
from ollaya.core.results import Abstain
from ollaya.evaluation import metrics
from ollaya.evaluation.outcomes import Outcome
from ollaya.layouts.taught.landmarks import Floats, HeadSet, HeadsLayer, KernelHead, pack
from ollaya.store.progress import Progress
from ollaya.teaching.features import Features
from ollaya.teaching.fitting.fast_path import fit_fast_path
from ollaya.teaching.fitting.kernel import MOST_LANDMARKS, Landmarks, Mask, kernel_of
from ollaya.teaching.fitting.near_copies import NearCopies, find_near_copies
from ollaya.teaching.fitting.question import FEWEST_ROWS, QuestionFit, fit_question
from ollaya.teaching.fitting.semi_supervised import SemiSupervised
from ollaya.teaching.texts import Text
from ollaya.util import machine
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

# The share of the taught rows that would be out of scope if they were new.
_DECLINED_SHARE = 0.05


@frozen
class QuestionResult:
    """One question's head, with its cross-validated outcomes."""

    question: Question
    head: KernelHead
    penalty: float
    threshold: float | None
    # One for each text and label, from a fit and from choices that left that text out.
    outcomes: list[Outcome]
    is_semi_supervised: bool = False

    @property
    def ordinary_outcomes(self) -> list[Outcome]:
        """The outcomes that measure accuracy: not those of rows chosen for being hard."""
        found = [outcome for outcome in self.outcomes if not outcome.example.is_chosen]
        return found if len(found) >= min(FEWEST_ROWS, len(self.outcomes)) else []


@frozen
class ModelFit:
    """A model's fitted heads and thresholds, with their cross-validated results."""

    results: list[QuestionResult]
    # Fields of the decision layer, and the heads layer.
    fields: JsonObject
    heads: bytes
    near_copies: NearCopies
    # The share of the rows that took the fast path when held out.
    fast_share: float

    @property
    def questions(self) -> list[Question]:
        return [result.question for result in self.results]


def require_memory(texts: int, questions: Sequence[Question]) -> None:
    """Raise now if fitting would run out of memory, as encoding comes first and takes long."""
    landmarks = min(texts, MOST_LANDMARKS)
    options = [len(question.options) for question in questions]
    # Two copies of the kernel matrix; embeddings and outcomes; a head's scores; its eigenvectors.
    for_a_text = 8 * landmarks + 12_000 + sum(400 + 40 * n for n in options) + 100 * max(options)
    needed = texts * for_a_text + 36 * landmarks**2
    if needed > (available := machine.available_here()):
        raise InvalidInput(
            f"teaching {texts:,} rows needs about {needed / 1e6:,.0f} MB of memory, and "
            f"{available / 1e6:,.0f} MB is available; teach a sample, or on a larger machine"
        )


def fit_heads(
    features: Features,
    questions: Sequence[Question],
    precision: float | None,
    seed: int | None,
    progress: Progress,
) -> ModelFit:
    """Fit a head for each question on the embeddings, and a fast path where one is as good."""
    seed = 1 if seed is None else seed
    # BLAS threads spin while they wait for each other, which crawls on a busy machine.
    with threadpool_limits(1):
        near_copies = find_near_copies(features, questions)
        landmarks = Landmarks.choose(features, questions, near_copies.groups, seed)
        main = _fit_on_embeddings(landmarks, questions, seed, progress)
        machine.return_freed_memory()
        fast = fit_fast_path(landmarks, main.fits, main.in_scope, seed, progress)
    results = [_measured(each, features.texts, precision) for each in (fast or main).fits]
    fields: JsonObject = {
        "sharpness": main.sharpness,
        "least_cosine": round(main.least_cosine - 5e-5, 4),
        "thresholds": {r.question.id: r.threshold for r in results if r.threshold is not None},
        "cues": {each.question.id: each.cues for each in main.fits if each.cues},
    }
    if unlabelled := sum(features.texts[index].is_unlabelled for index in landmarks.indexes):
        fields["unlabelled_landmarks"] = unlabelled
    layer = HeadsLayer(landmarks.spellings, HeadSet(main.vectors, [r.head for r in results]))
    if fast:
        fields["quick"] = asdict(fast.gate)
        layer = layer._replace(fast=fast.heads, centre=fast.centre)
    return ModelFit(results, fields, pack(layer), near_copies, fast.share if fast else 0.0)


class _EmbeddingFit(NamedTuple):
    """What is fitted on the encoder's embeddings."""

    # The landmarks' embeddings.
    vectors: Floats
    sharpness: float
    least_cosine: float
    # For each text.
    in_scope: Mask
    fits: list[QuestionFit]


def _fit_on_embeddings(
    landmarks: Landmarks, questions: Sequence[Question], seed: int, progress: Progress
) -> _EmbeddingFit:
    features = landmarks.features
    kernel = kernel_of(landmarks, features.embeddings.copy(), progress)
    of_rows = np.sort(kernel.nearest[[bool(text.rows) for text in features.texts]])
    # A new text is as likely as any taught one to be among the most unusual.
    least_cosine = float(of_rows[max(0, int(_DECLINED_SHARE * (len(of_rows) + 1)) - 1)])
    in_scope = kernel.nearest >= least_cosine
    semi_supervised = None
    if any(text.is_unlabelled for text in features.texts):
        progress.count("finding neighbours", 0, 1)
        semi_supervised = SemiSupervised(features.embeddings, kernel.matrix, landmarks.indexes)
        progress.count("finding neighbours", 1, 1)
    fits = []
    for done, question in enumerate(questions):
        progress.count("fitting", done, len(questions))
        fits.append(fit_question(question, kernel, semi_supervised, in_scope, seed))
    progress.count("fitting", len(questions), len(questions))
    return _EmbeddingFit(kernel.vectors, kernel.sharpness, least_cosine, in_scope, fits)


def _measured(fit: QuestionFit, texts: Sequence[Text], precision: float | None) -> QuestionResult:
    """Return the question's outcomes. Each fold's threshold is fitted on the others."""
    by_fold = _outcomes_by_fold(fit, texts)
    outcomes = [outcome for group in by_fold.values() for outcome in group]
    head_fit = fit.head_fit
    result = QuestionResult(
        fit.question, head_fit.head, head_fit.penalty, None, outcomes, fit.is_semi_supervised
    )
    if precision is None:
        return result
    gated: list[Outcome] = []
    for fold, group in by_fold.items():
        others = [outcome for key in by_fold if key != fold for outcome in by_fold[key]]
        least = _threshold(others, precision)
        gated += (
            evolve(o, abstain=o.abstain or "low_confidence") if o.confidence < least else o
            for o in group
        )
    return evolve(result, threshold=_threshold(outcomes, precision), outcomes=gated)


def _outcomes_by_fold(fit: QuestionFit, texts: Sequence[Text]) -> dict[int, list[Outcome]]:
    by_fold: dict[int, list[Outcome]] = {}
    for position, index in enumerate(fit.measured):
        shares = fit.probabilities[position].tolist()
        abstain: Abstain | None = None if fit.is_answered[position] else "out_of_scope"
        by_label = {row.labels.get(fit.question.id): row for row in reversed(texts[index].rows)}
        by_fold.setdefault(int(fit.head_fit.folds[position]), []).extend(
            Outcome(row, fit.question, shares, abstain=abstain)
            for label, row in by_label.items()
            if label is not None
        )
    return by_fold


def _threshold(outcomes: Sequence[Outcome], precision: float) -> float:
    """Return the lowest confidence that reaches the precision, or 1 if none does."""
    cut = metrics.widest_cut([outcome for outcome in outcomes if not outcome.abstain], precision)
    return cut.confidence if cut else 1.0
