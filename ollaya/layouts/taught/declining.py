"""What becomes of an answer that is declined, or that is a near miss. Teaching measures the same.

A near miss is like the taught rows of an option but asks for something else, as "unlock my phone"
is beside "unlock the door". Likeness cannot tell, so the judge is asked whether it implies them.
"""

import math
from collections.abc import Sequence

from ollaya.core.calibration import softmax
from ollaya.core.questions import Question, as_text
from ollaya.layouts.taught.fields import KeptRow, NearMissCheck, Scope
from ollaya.layouts.wording import is_catch_all, phrase, words

_NEAREST_ROWS = 3
# What is left of a declined answer. It keeps the options' order, at a confidence of at most this.
_KEPT_SHARE = 0.05
# These two are from a logistic regression on `tests/fixtures/commands`.
_MARGINS_PER_SCORE = 7.0
_LOGITS_PER_EVIDENCE = 0.55
_LONGEST_DESCRIPTION = 200


def catch_all_of(question: Question) -> int | None:
    """Return the index of a choice's option for all that the others are not, if it has one."""
    labels = question.options if question.type == "choice" else ()
    return next((index for index, label in enumerate(labels) if is_catch_all(label)), None)


def nearest_texts(rows: Sequence[KeptRow], cosines: Sequence[float]) -> list[str]:
    """Return the words of the rows most like a state, given its cosine to each landmark."""
    nearest = sorted(rows, key=lambda row: -cosines[row.landmark])
    return [row.text for row in nearest[:_NEAREST_ROWS]]


def hypotheses(question: Question, option: int, nearest_rows: Sequence[str]) -> list[str]:
    """Return the statements of which a state that asks for this option should imply one."""
    label, description = list(question.options.items())[option]
    wishes = [*nearest_rows, as_text(description)[:_LONGEST_DESCRIPTION] or words(label)]
    return [f"This is a request to {phrase(wish)}." for wish in wishes]


def evidence(margins: Sequence[float], score: float) -> float:
    """Return how surely a state asks for its winner, given the margins of its `hypotheses`."""
    return max(margins) + _MARGINS_PER_SCORE * score


def checked(logits: Sequence[float], check: NearMissCheck, found: float) -> list[float]:
    """Return the logits, with the catch-all ahead if the `evidence` falls short."""
    if found >= check.least_evidence:
        return list(logits)
    return _with_winner(
        logits, check.catch_all, _LOGITS_PER_EVIDENCE * (check.least_evidence - found)
    )


def declined(logits: Sequence[float], scope: Scope) -> list[float]:
    """Return flat logits, so that an interface without `abstain` is not sure either."""
    if scope.declines_to is not None:
        logits = _with_winner(logits, scope.declines_to, 1.0)
    even = (1 - _KEPT_SHARE) / len(logits)
    return [math.log(even + _KEPT_SHARE * share) for share in softmax(logits)]


def _with_winner(logits: Sequence[float], winner: int, lead: float) -> list[float]:
    """Return the logits with that option's above those of all the others together."""
    top = max(logits)
    together = top + math.log(sum(math.exp(logit - top) for logit in logits))
    return [together + lead if index == winner else logit for index, logit in enumerate(logits)]
