"""A score's levels as a person reads them: by name where they have names, and else by place."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

from ollaya.core.results import Answer

if TYPE_CHECKING:
    # It brings cattrs, without which the client commands start sooner.
    from ollaya.core.questions import Question

_MOST_WORDS = 4
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?")


def names_of(levels: Iterable[object]) -> list[str]:
    """Return the levels if they are names such as "5" or "very high", and none for sentences."""
    levels = list(levels)
    names = {
        level: None
        for level in levels
        if isinstance(level, str)
        and 0 < len(level.split()) <= _MOST_WORDS
        and not level.rstrip().endswith((".", "!", "?", "。"))
    }
    return list(names) if len(names) == len(levels) else []


def option_names(question: "Question") -> list[str]:
    """Return what the options are called in a file: labels, or levels by name or else by place."""
    names = names_of(question.options.values()) if question.type == "score" else []
    return names or list(question.options)


def numbers_of(levels: Iterable[object]) -> list[float]:
    """Return the number in each level's name, as in "2 stars", if they make a scale."""
    found = [_NUMBER.findall(name) for name in names_of(levels)]
    if any(len(own) != 1 for own in found):
        return []
    numbers = [float(own[0].replace(",", ".")) for own in found]
    return numbers if len({a < b for a, b in pairwise(numbers)}) == 1 else []


def shown(answer: Answer, option: str) -> str:
    """Return an option as a file or a message gives it."""
    names = names_of(answer.legend.values()) if answer.legend else []
    return names[int(option)] if names else option


def mean(answer: Answer) -> float | None:
    """Return the expected level: on their own scale for numbered levels, and else from 0."""
    if not (numbers := numbers_of((answer.legend or {}).values())):
        return answer.score
    shares = list((answer.probabilities or {}).values())
    return round(
        sum(p * number for p, number in zip(shares, numbers, strict=True)) / sum(shares), 4
    )
