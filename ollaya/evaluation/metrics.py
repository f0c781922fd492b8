"""How good a set of answers is."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from ollaya.core.levels import option_names
from ollaya.evaluation.figures import (
    Agreement,
    ClassFigures,
    Cut,
    DoubtfulLabel,
    Quality,
    QuestionFigures,
)
from ollaya.evaluation.outcomes import Outcome

_Z_95 = 1.959964
_BINS = 10
_DOUBTFUL_ODDS = 10
_QUOTED_CHARACTERS = 200
_SMALLEST_PROBABILITY = 1e-15


class Bin(NamedTuple):
    """The answers in one range of probability."""

    rows: int
    probability: float
    accuracy: float


def accuracy(outcomes: Sequence[Outcome]) -> float:
    return statistics.fmean(outcome.answer == outcome.label for outcome in outcomes)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    widening = _Z_95**2 / count
    margin = math.sqrt(widening * share * (1 - share) + widening**2 / 4)
    low, high = ((share + widening / 2 + side * margin) / (1 + widening) for side in (-1, 1))
    return max(0.0, low), min(1.0, high)


def confusion(outcomes: Sequence[Outcome]) -> Counter[tuple[str, str]]:
    """Return counts by (label, answer)."""
    return Counter(
        (outcome.name(outcome.label), outcome.name(outcome.answer)) for outcome in outcomes
    )


def by_class(outcomes: Sequence[Outcome]) -> dict[str, ClassFigures]:
    """Return the rows, recall and precision of each option that is a label or an answer."""
    counts = confusion(outcomes)
    labelled = Counter[str]()
    answered = Counter[str]()
    for (label, answer), count in counts.items():
        labelled[label] += count
        answered[answer] += count
    questions = {id(outcome.question): outcome.question for outcome in outcomes}
    return {
        name: ClassFigures(
            rows=labelled[name],
            recall=counts[name, name] / labelled[name] if labelled[name] else None,
            precision=counts[name, name] / answered[name] if answered[name] else None,
        )
        for question in questions.values()
        for name in option_names(question)
        if labelled[name] or answered[name]
    }


def beats_guessing(outcomes: Sequence[Outcome]) -> bool:
    """Whether the classes' mean recall is surely above that of a model that reads nothing."""
    classes = [each for each in by_class(outcomes).values() if each.rows]
    # As many rows as classes of equal size would need for the same uncertainty.
    rows = round(len(classes) ** 2 / sum(1 / each.rows for each in classes))
    lowest, _ = wilson_interval(statistics.fmean(each.recall or 0 for each in classes), rows)
    return lowest > 1 / len(classes)


def macro_f1(outcomes: Sequence[Outcome]) -> float:
    """Return the mean F1 of the options that occur as a label or as an answer."""
    counts = confusion(outcomes)
    mentions = Counter[str]()
    for pair, count in counts.items():
        for option in pair:
            mentions[option] += count
    return statistics.fmean(
        2 * counts[option, option] / total for option, total in mentions.items()
    )


def log_loss(outcomes: Sequence[Outcome]) -> float:
    return statistics.fmean(
        -math.log(max(o.probabilities[o.label], _SMALLEST_PROBABILITY)) for o in outcomes
    )


def level_error(outcomes: Sequence[Outcome]) -> float:
    """Return the mean distance from `score` to the labelled level."""
    return statistics.fmean(
        abs(sum(level * p for level, p in enumerate(o.probabilities)) - o.label) for o in outcomes
    )


def reliability(outcomes: Sequence[Outcome]) -> list[Bin]:
    """Return answers grouped into ten equal ranges of their own probability.

    A declined state's are flat on purpose, and are left out unless there are no others.
    """
    bins: dict[int, list[Outcome]] = {}
    for outcome in [each for each in outcomes if each.abstain != "out_of_scope"] or outcomes:
        bins.setdefault(math.ceil(max(outcome.probabilities) * _BINS), []).append(outcome)
    return [
        Bin(len(group), statistics.fmean(max(o.probabilities) for o in group), accuracy(group))
        for _, group in sorted(bins.items())
    ]


def calibration_error(outcomes: Sequence[Outcome]) -> float:
    bins = reliability(outcomes)
    gaps = [abs(each.probability - each.accuracy) for each in bins]
    return statistics.fmean(gaps, [each.rows for each in bins])


def cuts(outcomes: Sequence[Outcome]) -> list[Cut]:
    """Return what each threshold would keep, from the strictest.

    Equal confidences stay together.
    """
    found = []
    kept = 0
    right = 0
    lowest = 1.0
    for confidence, group in groupby(
        sorted(outcomes, key=lambda o: -o.confidence), lambda o: o.confidence
    ):
        for outcome in group:
            kept += 1
            if outcome.answer == outcome.label:
                right += 1
            lowest = min(lowest, max(outcome.probabilities))
        found.append(
            Cut(confidence, math.floor(lowest * 1e4) / 1e4, right / kept, kept / len(outcomes))
        )
    return found


def quality(outcomes: Sequence[Outcome]) -> Quality:
    share = accuracy(outcomes)
    is_score = all(o.question.type == "score" for o in outcomes)
    answered = [outcome for outcome in outcomes if not outcome.abstain]
    return Quality(
        type=outcomes[0].question.type,
        rows=len(outcomes),
        accuracy=share,
        accuracy_interval=list(wilson_interval(share, len(outcomes))),
        macro_f1=macro_f1(outcomes),
        mean_level_error=level_error(outcomes) if is_score else None,
        log_loss=log_loss(outcomes),
        calibration_error=calibration_error(outcomes),
        answered=len(answered) / len(outcomes),
        answered_accuracy=accuracy(answered) if answered else None,
        classes=by_class(outcomes),
    )


def widest_cut(outcomes: Sequence[Outcome], precision: float) -> Cut | None:
    return next((cut for cut in reversed(cuts(outcomes)) if cut.precision >= precision), None)


def is_doubtful(probabilities: Sequence[float], label: int) -> bool:
    """Whether the label is more likely wrong than the answer is."""
    return max(probabilities) > 0.5 and _odds_against(probabilities, label) >= _DOUBTFUL_ODDS


def _odds_against(probabilities: Sequence[float], label: int) -> float:
    return max(probabilities) / max(probabilities[label], _SMALLEST_PROBABILITY)


def doubtful(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return those whose label is doubtful, the likeliest to be wrong first."""
    found = (each for each in outcomes if is_doubtful(each.probabilities, each.label))
    return sorted(found, key=lambda each: -_odds_against(each.probabilities, each.label))


def doubtful_labels(outcomes: Sequence[Outcome]) -> list[DoubtfulLabel]:
    return [
        DoubtfulLabel(
            row=outcome.example.where,
            text=" ".join(outcome.example.text[:_QUOTED_CHARACTERS].split()),
            label=outcome.name(outcome.label),
            answer=outcome.name(outcome.answer),
            probability=round(max(outcome.probabilities), 4),
        )
        for outcome in doubtful(outcomes)
    ]


def question_figures(outcomes: Sequence[Outcome], precision: float) -> QuestionFigures:
    return QuestionFigures(
        quality=quality(outcomes),
        threshold=widest_cut(outcomes, precision),
        median_ms=median_ms(outcomes),
        truncated_rows=sum(outcome.state_truncated for outcome in outcomes),
        doubtful_labels=doubtful_labels(outcomes),
    )


def median_ms(outcomes: Sequence[Outcome]) -> float:
    return 1000 * statistics.median(outcome.seconds for outcome in outcomes)


def agreement(first: Sequence[Outcome], second: Sequence[Outcome]) -> Agreement:
    """Return how far two models' answers to the same rows agree. Options are matched by name."""
    others = {(outcome.example.id, outcome.question.id): outcome for outcome in second}
    pairs = [(a, b) for a in first if (b := others.get((a.example.id, a.question.id)))]
    changes = [_largest_change(a, b) for a, b in pairs]
    # Here a label that only the other model has is a mistake, so both are judged on the same rows.
    labelled = [pair for pair in pairs if any(o.question.id in o.example.labels for o in pair)]
    return Agreement(
        rows=len(pairs),
        same_answer=statistics.fmean(_key(a) == _key(b) for a, b in pairs),
        mean_change=statistics.fmean(changes),
        largest_change=max(changes),
        median_ms=[median_ms(first), median_ms(second)],
        accuracies=[
            statistics.fmean(o.is_right for o in side) for side in zip(*labelled, strict=True)
        ]
        or None,
    )


def _largest_change(*pair: Outcome) -> float:
    ours, theirs = (dict(zip(o.question.options, o.probabilities, strict=True)) for o in pair)
    return max(abs(ours.get(name, 0) - theirs.get(name, 0)) for name in ours | theirs)


def _key(outcome: Outcome) -> str:
    return list(outcome.question.options)[outcome.answer]
