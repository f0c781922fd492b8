"""Recognises a question that turns on comparing a number or a date in the state.

Small models cannot do that. Both sides must show it: the question compares, and the state has the
value. "You can return items within 30 days." is a claim to be read, as is any comparison about a
state that has no such value.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ollaya.core.questions import Content, Question, as_text

# Texts are searched only this far, which bounds the time that the patterns take.
_QUESTION_CHARACTERS = 1000
_STATE_CHARACTERS = 20_000
_MOST_VALUES = 2000
# How many words before a number in a text may be its name, as in "the total due is 20".
_NAMING_WORDS = 4

_SPELT = (
    r"(?:two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|twenty|thirty|forty|fifty"
    r"|sixty|ninety|hundred|thousand|million|zero)"
)
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DATE = (
    rf"\d{{4}}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{{2,4}}|\d\d?:\d\d|{_MONTH} \d+(?:st|nd|rd|th)?"
    rf"|\d\d?(?:st|nd|rd|th)? {_MONTH}|\d\d? ?[ap]m\b"
)
_CURRENCY = r"[$€£¥]|(?:usd|eur|gbp|dollars?|euros?|pounds?)\b"
_VALUE = (
    rf"(?<![\w#])(?:(?P<date>{_DATE})|(?:(?P<currency>{_CURRENCY}) ?)?"
    rf"(?P<number>-?\d++(?:[.,]\d++)*+|{_SPELT}\b)(?P<unit> ?(?:{_CURRENCY}|[%°]|[a-z]++))?)"
)
_ORDER = (
    r"(?:more|less|fewer|\w{2,}er)(?: \w+)? than(?: or equal to)?|over|under|above|below"
    r"|exceed\w*|at (?:least|most)|between|equals?(?: to)?"
)
_ORDER_IN_TIME = r"before|after|(?:earlier|later) than|in the (?:past|future)"
_COMPARATOR = re.compile(rf"(?:\b(?:(?P<in_time>{_ORDER_IN_TIME})|{_ORDER})\b|[<>≤≥]=?) ?")
_PREPOSITION = re.compile("over|under|above|below|between|before|after|at least|at most")
_ANY_VALUE = re.compile(_VALUE)
_OR_MORE = re.compile(rf"{_VALUE} or (?:more|less|fewer|above|below|over|under|\w{{2,}}er)\b")
_RANGE = re.compile(r"\D?(\d+) ?(?:-|–|to) ?(?=\D?(\d+))|(?=\D?\d+\+)")
_WORD = re.compile(r"[^\W\d_]{3,}")
_FUNCTION_WORDS = frozenset(
    re.findall(r"\w+", "the this that is are was were has have does for and or in on at to of")
)

_MONEY = "<money>"
_TIME = "<date>"
_FIELD = "<field>"


class _Value(NamedTuple):
    """A number or a date in a state."""

    # `_MONEY`, `_TIME`, `_FIELD` for a JSON number, or else the word after it, if any.
    unit: str
    # The words of its key, or those just before it.
    names: frozenset[str]


class Comparison(NamedTuple):
    """What a question compares."""

    # The words that may name a value, on each side of the comparator.
    left: frozenset[str]
    right: frozenset[str]
    # The value that the question itself gives, and its unit.
    bound: str = ""
    unit: str = ""
    of_dates: bool = False
    # False for "under the table" or "after the upgrade", which seldom compare anything.
    is_explicit: bool = True

    def is_of(self, values: Sequence[_Value]) -> bool:
        """Whether what it compares is among these values."""
        values = [value for value in values if value.unit == _TIME or not self.of_dates]
        is_named = any(value.names & self.left for value in values)
        if not self.bound:
            has_other = any(value.names & (self.right - self.left) for value in values)
            return is_named and (has_other or not self.right)
        # A bare number is most often an amount, and a field's number has no unit to go by.
        units = {value.unit for value in values}
        return is_named or (self.unit or _MONEY) in units or units == {_FIELD}


def comparison_in(question: Question) -> Comparison | None:
    """Return what the question compares, if it has the form of a comparison."""
    instructions = as_text(question.instructions)[:_QUESTION_CHARACTERS].lower()
    options = [
        (as_text(description) or label.replace("_", " "))[:_QUESTION_CHARACTERS].lower()
        for label, description in question.options.items()
    ]
    if question.type == "noul" or (instructions.endswith("?") and len(options) == 2):
        # After a colon comes a definition, of which a number is only one part.
        claim = instructions.partition(": ")[0]
        if found := _in_claim(claim):
            return found
    bounds = list(filter(None, map(_bound_of_option, options)))
    if 2 * len(bounds) <= len(options):
        return None
    return Comparison(_names(instructions), frozenset(), _digits(bounds[0]), _unit(bounds[0]))


def comparing_questions(questions: Sequence[Question], state: Content) -> list[str]:
    """Return the ids of the questions that compare numbers or dates of this state."""
    found = {q.id: comparison for q in questions if (comparison := comparison_in(q))}
    if not found:
        return []
    values = list(islice(_values(state), _MOST_VALUES))
    bounds = set(_bounds(as_text(state)[:_STATE_CHARACTERS].lower()))
    # Where the state compares with the same value itself, reading it is enough.
    return [key for key, each in found.items() if each.bound not in bounds and each.is_of(values)]


def is_explicit_comparison(question: Question) -> bool:
    """Whether it compares numbers or dates about any state that has them."""
    found = comparison_in(question)
    return bool(found and found.is_explicit)


def _in_claim(claim: str) -> Comparison | None:
    if bound := _OR_MORE.search(claim):
        return Comparison(_names(claim[: bound.start()]), frozenset(), _digits(bound), _unit(bound))
    for comparator in _COMPARATOR.finditer(claim):
        left = _names(claim[: comparator.start()])
        rest = claim[comparator.end() :]
        of_dates = bool(comparator["in_time"])
        if not (bound := _ANY_VALUE.match(rest)):
            is_now = comparator[0].startswith("in the")
            if is_now or _names(rest):
                right = frozenset[str]() if is_now else _names(rest)
                is_explicit = is_now or not _PREPOSITION.fullmatch(comparator[0].strip())
                return Comparison(left, right, of_dates=of_dates, is_explicit=is_explicit)
        elif _unit(bound) == _TIME or not of_dates:
            return Comparison(left, frozenset(), _digits(bound), _unit(bound), of_dates)
    return None


def _bound_of_option(option: str) -> re.Match[str] | None:
    """Return the value that ends an option such as "under $100", "100-500" or "500+"."""
    start = _COMPARATOR.match(option) or _RANGE.match(option)
    if not start or (start.re is _RANGE and start[1] and int(start[1][:9]) >= int(start[2][:9])):
        return None
    bound = _ANY_VALUE.match(option[start.end() :])
    return bound if bound and len(option[start.end() + bound.end() :].split()) <= 2 else None


def _bounds(text: str) -> Iterator[str]:
    """Yield each number or date that the text compares with, or that ends a range in it."""
    for start in *_COMPARATOR.finditer(text), *re.finditer(r"(?<![-\d])\d++ ?[-–] ?", text):
        if bound := _ANY_VALUE.match(text, start.end()):
            yield _digits(bound)
    yield from map(_digits, _OR_MORE.finditer(text))


def _digits(value: re.Match[str]) -> str:
    return value["date"] or value["number"]


def _values(state: object, key: str = "") -> Iterator[_Value]:
    if isinstance(state, dict):
        for name, item in state.items():
            yield from _values(item, name)
    elif isinstance(state, list):
        for item in state:
            yield from _values(item, key)
    elif isinstance(state, int | float) and not isinstance(state, bool):
        yield _Value(_FIELD, _names(key))
    elif isinstance(state, str):
        text = state[:_STATE_CHARACTERS].lower()
        for found in _ANY_VALUE.finditer(text):
            before = re.split(r"[.!?\n]\s*", text[max(0, found.start() - 80) : found.start()])[-1]
            naming = " ".join(before.split()[-_NAMING_WORDS:])
            yield _Value(_unit(found), _names(naming if found.start() else key))


def _unit(value: re.Match[str]) -> str:
    unit = (value["unit"] or "").strip()
    if value["date"] or (not unit and re.fullmatch(r"(19|20)\d\d", value["number"])):
        return _TIME
    if value["currency"] or re.fullmatch(_CURRENCY, unit):
        return _MONEY
    unit = "" if unit in _FUNCTION_WORDS else unit.removesuffix("s")
    # "16 days" is to be compared with "two weeks".
    return "day" if unit in ("minute", "hour", "week", "month", "year") else unit


def _names(text: str) -> frozenset[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return frozenset(_WORD.findall(spaced)) - _FUNCTION_WORDS
