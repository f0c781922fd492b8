"""Finds a state's numbers, and the words beside them, as features with names.

A number has up to three keys: its place in its field, the word before it and the unit after it.
Teaching keeps those that its rows bear out. A key is a hash, as it is made of the user's words.
"""

import re
import zlib
from collections.abc import Iterator
from itertools import islice

from ollaya.core.questions import Content
from ollaya.tables.names import fold

# What a word's key starts with. Its value is 1.
WORD = "w"

_TOKEN = re.compile(
    r"(?<![\w.,])(?P<number>[-−]?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)?|\.\d+)"
    r"(?:e[-+]?\d\d?\b)?)|[^\W\d]\w*|[°%$€£]"
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_TRUTHS = {"true": 1.0, "false": 0.0}
_MOST_FIELDS = 256
_SEARCHED_CHARACTERS = 1000
_LARGEST = 1e30


def features_of(state: Content) -> dict[str, float]:
    """Return the state's numbers and words by their keys, the numbers' places first."""
    # A table with one column gives its cell as the state, and a program may name that column.
    if isinstance(state, dict) and len(state) == 1:
        (state,) = state.values()
    found: dict[str, float] = {}
    for path, value in islice(_fields(state, ""), _MOST_FIELDS):
        for kind, name, number in _features(fold(str(value)[:_SEARCHED_CHARACTERS])):
            key = f"{kind}{zlib.crc32(f'{path} {name}'.encode(errors='replace')):x}"
            found.setdefault(key, max(-_LARGEST, min(_LARGEST, number)))
    return found


def _fields(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, f"{path}.{fold(key)}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields(item, f"{path}.{index}")
    elif value is not None:
        yield path, value


def _features(text: str) -> Iterator[tuple[str, object, float]]:
    """Yield the kind, name and value of each feature of one field."""
    if text in _TRUTHS:
        yield "p", 0, _TRUTHS[text]
        return
    place = 0
    last_word = None
    last_number = None
    for token in _TOKEN.finditer(text):
        if token["number"]:
            last_number = _parsed(token["number"])
            yield "p", place, last_number
            place += 1
            if last_word:
                yield "b", last_word, last_number
            last_word = None
        else:
            last_word = token[0]
            yield WORD, last_word, 1.0
            if last_number is not None:
                yield "u", last_word, last_number
            last_number = None


def _parsed(number: str) -> float:
    """Return the number. A comma is a decimal point, unless it parts groups of three digits."""
    number = number.replace("−", "-")
    parts_thousands = _THOUSANDS.fullmatch(number) or number.count(",") + number.count(".") > 1
    return float(number.replace(",", "" if parts_thousands else "."))
