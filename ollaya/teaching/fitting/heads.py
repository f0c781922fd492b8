"""From the chosen readers' fits to a taught model's numbers: scope, fast path and thresholds."""

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from ollaya.core.calibration import softmax
from ollaya.core.questions import Question
from ollaya.core.results import Abstain
from ollaya.evaluation import metrics
from ollaya.evaluation.outcomes import Outcome
from ollaya.layouts.taught import declining
from ollaya.layouts.taught.fields import KernelFields
from ollaya.layouts.taught.heads_layer import HeadSet, HeadsLayer, pack
from ollaya.layouts.taught.landmarks import KernelHead
from ollaya.store.progress import Progress
from ollaya.teaching.features import Features
from ollaya.teaching.fitting.candidate import Candidate
from ollaya.teaching.fitting.fast_path import fit_fast_path
from ollaya.teaching.fitting.kernel import MOST_LANDMARKS
from ollaya.teaching.fitting.near_copies import NearCopies
from ollaya.teaching.fitting.near_misses import NearMissFit
from ollaya.teaching.fitting.question import FEWEST_ROWS, QuestionFit
from ollaya.teaching.fitting.scope import ScopeFit, fit_scope
from ollaya.teaching.texts import Text
from ollaya.util import machine
from ollaya.util.errors import InvalidInput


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

    features: Features
    results: list[QuestionResult]
    # Fields of the decision layer, and the heads layer.
    fields: KernelFields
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
    # Three copies of the kernel matrix; embeddings and outcomes; a head's scores; its eigenvectors.
    for_a_text = 12 * landmarks + 12_000 + sum(400 + 40 * n for n in options) + 100 * max(options)
    needed = texts * for_a_text + 36 * landmarks**2
    if needed > (available := machine.available_here()):
        raise InvalidInput(
            f"teaching {texts:,} rows needs about {needed / 1e6:,.0f} MB of memory, and "
            f"{available / 1e6:,.0f} MB is available; teach a sample, or on a larger machine"
        )


def fit_model(
    chosen: Candidate,
    near_misses: Mapping[str, NearMissFit],
    precision: float | None,
    seed: int,
    progress: Progress,
) -> ModelFit:
    """Fit what each question declines, and a fast path where one is as good as the encoder."""
    kernel = chosen.kernel
    landmarks = kernel.landmarks
    texts = landmarks.texts
    readers = chosen.readers
    fits = []
    scopes = []
    for fit in chosen.fits:
        trees = chosen.numbers.trees[fit.question.id] if chosen.numbers else None
        checked = near_misses.get(fit.question.id)
        fits.append(fit._replace(probabilities=checked.probabilities) if checked else fit)
        scopes.append(
            fit_scope(
                fit,
                kernel,
                trees.ranges if trees else {},
                reads_text=not readers.is_numbers_only,
                is_checked=bool(checked),
            )
        )
    stacks = [fit.stack for fit in fits if fit.stack]
    # One threshold does not fit two sets of heads, so a stored precision gets no fast path.
    may_be_fast = not (stacks or near_misses or precision)
    fast = fit_fast_path(kernel, fits, scopes, seed, progress) if may_be_fast else None
    if fast:
        fits = fast.fits
        scopes = fast.scopes
    results = [_measured(*pair, texts, precision) for pair in zip(fits, scopes, strict=True)]
    by_id = {fit.question.id: scope for fit, scope in zip(fits, scopes, strict=True)}
    fields = KernelFields(
        sharpness=kernel.sharpness,
        unlabelled_landmarks=sum(texts[index].is_unlabelled for index in landmarks.indexes),
        thresholds={r.question.id: r.threshold for r in results if r.threshold is not None},
        scopes={key: each.scope for key, each in by_id.items()},
        cues={key: each.cues for key, each in by_id.items() if each.cues},
        near_misses={key: each.check for key, each in near_misses.items()},
        quick=fast.gate if fast else None,
        number_keys=chosen.numbers.keys if chosen.numbers else [],
        is_numbers_only=readers.is_numbers_only,
    )
    layer = HeadsLayer(
        landmarks.spellings,
        HeadSet(kernel.vectors, [result.head for result in results]),
        stacks=stacks,
        kept_rows={key: each.kept_rows for key, each in near_misses.items()},
    )
    if fast:
        layer = layer._replace(fast=fast.heads, centre=fast.centre)
    fast_share = fast.share if fast else 0.0
    return ModelFit(
        landmarks.features, results, fields, pack(layer), chosen.near_copies, fast_share
    )


def _measured(
    fit: QuestionFit, scope: ScopeFit, texts: Sequence[Text], precision: float | None
) -> QuestionResult:
    """Return the question's outcomes. Each fold's threshold is fitted on the others."""
    by_fold = _outcomes_by_fold(fit, scope, texts)
    outcomes = [outcome for group in by_fold.values() for outcome in group]
    head_fit = fit.head_fit
    is_semi_supervised = fit.pseudo_labels is not None
    result = QuestionResult(
        fit.question, head_fit.head, head_fit.penalty, None, outcomes, is_semi_supervised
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


def _outcomes_by_fold(
    fit: QuestionFit, scope: ScopeFit, texts: Sequence[Text]
) -> dict[int, list[Outcome]]:
    by_fold: dict[int, list[Outcome]] = {}
    for position, index in enumerate(fit.measured):
        shares = fit.probabilities[position].tolist()
        abstain: Abstain | None = None
        if not scope.is_answered[index]:
            abstain = "out_of_scope"
            logits = np.log(fit.probabilities[position] + 1e-12).tolist()
            shares = softmax(declining.declined(logits, scope.scope))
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
