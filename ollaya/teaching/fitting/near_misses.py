"""Fits the check for near misses, for a choice that has a catch-all and rows that are requests.

Whether they are is measured: a request implies others of its option, and a headline does not.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ollaya.evaluation.temperatures import log_softmax
from ollaya.layouts.state import as_lines, in_key_order
from ollaya.layouts.taught import declining
from ollaya.layouts.taught.fields import KeptRow, NearMissCheck
from ollaya.layouts.taught.landmarks import Floats
from ollaya.store.progress import Progress
from ollaya.teaching.fitting.kernel import Kernel
from ollaya.teaching.fitting.question import QuestionFit
from ollaya.teaching.texts import Text
from ollaya.util.blocks import blocks

# Returns how far each premise entails its hypothesis.
Judge = Callable[[Sequence[tuple[str, str]]], Sequence[float]]

_LONGEST_COMMAND = 200
_LEAST_SHORT_SHARE = 0.9
_ROWS_AT_ONCE = 48
# Of the first rows, this share must imply their option.
_LEAST_IMPLYING_SHARE = 0.4
# The threshold, unless more than that share of the taught rows would fall short of it. Both were
# chosen on `tests/fixtures/commands`.
_LEAST_EVIDENCE = 1.5
_MOST_REFUSED_SHARE = 0.25
# Longer rows are tickets and not commands. A mistake there moves no door, and they imply each other
# less, so fewer of them may be refused.
_WORDS_OF_A_COMMAND = 7
_MOST_REFUSED_OF_LONGER = 0.08


class NearMissFit(NamedTuple):
    """One question's check."""

    check: NearMissCheck
    kept_rows: list[KeptRow]
    # The measured texts' probabilities, once each is checked against the other rows.
    probabilities: Floats


def command_in(text: Text) -> str:
    """Return the text's words if they are known and short, and else nothing."""
    words = "" if text.is_photo else as_lines(in_key_order(text.state))
    return words if len(words) <= _LONGEST_COMMAND else ""


def are_commands(texts: Sequence[Text]) -> bool:
    """Whether most of the texts have only a few words."""
    lengths = [len(command_in(text).split()) for text in texts]
    return sum(0 < length <= _WORDS_OF_A_COMMAND for length in lengths) > len(texts) / 2


def may_have_near_misses(fit: QuestionFit, texts: Sequence[Text]) -> bool:
    catch_all = declining.catch_all_of(fit.question)
    own = [texts[index] for index in fit.measured]
    if catch_all is None or sum(map(bool, map(command_in, own))) <= _LEAST_SHORT_SHARE * len(own):
        return False
    # Among tickets, a catch-all that has rows is a class like any other.
    return are_commands(own) or not any(catch_all in text.labels(fit.question) for text in own)


def fit_near_misses(
    fit: QuestionFit, kernel: Kernel, judge: Judge, progress: Progress
) -> NearMissFit | None:
    """Return the question's check, or None if its rows are no requests."""
    question = fit.question
    landmarks = kernel.landmarks
    texts = landmarks.texts
    catch_all = declining.catch_all_of(question)
    assert catch_all is not None
    kept_rows = [
        KeptRow(place, labels[0], words)
        for place, index in enumerate(landmarks.indexes)
        if (labels := texts[index].labels(question)) and (words := command_in(texts[index]))
    ]
    winners = fit.probabilities.argmax(axis=1).tolist()
    rows = [
        row
        for row in np.random.default_rng(0).permutation(len(winners)).tolist()
        if winners[row] != catch_all and command_in(texts[fit.measured[row]])
    ]
    is_request = np.array([catch_all not in texts[fit.measured[r]].labels(question) for r in rows])
    if not is_request.any():
        return None

    def pairs_of(row: int) -> list[tuple[str, str]]:
        index = fit.measured[row]
        cosines = kernel.vectors @ landmarks.features.embeddings[index]
        is_other = landmarks.groups[landmarks.indexes] != landmarks.groups[index]
        own = [
            each for each in kept_rows if each.option == winners[row] and is_other[each.landmark]
        ]
        nearest = declining.nearest_texts(own, cosines.tolist())
        claims = declining.hypotheses(question, winners[row], nearest)
        return [(command_in(texts[index]), claim) for claim in claims]

    margins: list[list[float]] = []
    for block in blocks(len(rows), _ROWS_AT_ONCE):
        progress.count("checking for near misses", len(margins), len(rows))
        by_row = list(map(pairs_of, rows[block]))
        found = iter(judge([pair for pairs in by_row for pair in pairs]))
        margins += (list(islice(found, len(pairs))) for pairs in by_row)
        implying = sum(max(own) > 0 for own in margins)
        if not block.start and implying < _LEAST_IMPLYING_SHARE * is_request[block].sum():
            return None
    progress.count("checking for near misses", len(rows), len(rows))

    scores = fit.head_fit.best_scores[rows].tolist()
    evidence = np.array(list(map(declining.evidence, margins, scores)))
    is_short = are_commands([texts[index] for index in fit.measured])
    most_refused = _MOST_REFUSED_SHARE if is_short else _MOST_REFUSED_OF_LONGER
    least = min(_LEAST_EVIDENCE, float(np.quantile(evidence[is_request], most_refused)))
    check = NearMissCheck(catch_all=catch_all, least_evidence=round(least, 4))
    logits = np.log(fit.probabilities + 1e-12)
    for row, own in zip(rows, evidence.tolist(), strict=True):
        logits[row] = declining.checked(logits[row].tolist(), check, own)
    kept_rows = [each for each in kept_rows if each.option != catch_all]
    return NearMissFit(check, kept_rows, np.exp(log_softmax(logits)))
