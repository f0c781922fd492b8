"""The objects of a file of JSON Lines, or of one JSON array."""

import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput

_BETWEEN = re.compile(r"[\s,]*")


def texts(file: TextIO, label: str) -> Iterator[tuple[int, int, str]]:
    """Yield each row's line, its number in an array or else 0, and its JSON."""
    numbered = ((line, text) for line, text in enumerate(file, 1) if text.strip())
    for line, text in numbered:
        if text.strip() == "{":
            raise InvalidInput(
                f"{label} is one JSON object; give an array of rows, or one object on each line"
            )
        if text.lstrip().startswith("["):
            yield from _items(text + file.read(), line, label)
            return
        yield line, 0, text
        yield from ((later, 0, row) for later, row in numbered)


def loosely(text: str) -> tuple[Any, list[str]]:
    """Return a row's value and its repeated keys.

    NaN and the like, which JSON forbids, are null.
    """
    repeated: list[str] = []

    def note_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # The row's own object ends last.
        repeated[:] = [key for key, count in Counter(k for k, _ in pairs).items() if count > 1]
        return dict(pairs)

    value = json.loads(
        text,
        object_pairs_hook=note_repeats,
        parse_constant=lambda _: None,
        parse_float=lambda digits: number if math.isfinite(number := float(digits)) else None,
        strict=False,
    )
    return jsontext.whole_characters(value), repeated


def _items(text: str, first_line: int, label: str) -> Iterator[tuple[int, int, str]]:
    decoder = json.JSONDecoder(strict=False)
    line = first_line
    numbers = itertools.count(1)
    counted = end = text.index("[") + 1
    while (gap := _BETWEEN.match(text, end)) and not text.startswith("]", start := gap.end()):
        line = line + text.count("\n", counted, start)
        counted = start
        try:
            _, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise InvalidInput(f"{label} is not valid JSON, from line {line} on") from None
        yield line, next(numbers), text[start:end]
    if text[start + 1 :].strip():
        raise InvalidInput(f"{label} goes on after its array; each row is an object")
