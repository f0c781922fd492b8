"""A model's parameters, as a Modelfile and `/api/create` give them."""

from ollaya.core.hardware import Precision
from ollaya.core.modes import Overflow, TextMode
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, each, expect

_WORDS = {
    "precision": tuple(Precision),
    "overflow": tuple(Overflow),
    "text": tuple(TextMode),
    "tiling": ("on", "off"),
}
DESCRIPTIONS = {
    **{key: f"{key} is {', '.join(words[:-1])} or {words[-1]}" for key, words in _WORDS.items()},
    "min_confidence": "min_confidence is a number from 0 to 1",
}


def checked_parameters(raw: object) -> JsonObject:
    checked = each(expect(dict, raw).items(), _checked)
    return {key: value for key, value in checked.items() if value is not None}


def from_words(key: str, text: str) -> object:
    """Return a parameter's value from its text. Raise ValueError if it is not valid."""
    return _checked(key, text if key in _WORDS else float(text))


def _checked(key: str, value: object) -> object:
    if key not in DESCRIPTIONS:
        raise Fault(f"unknown parameter; there are {', '.join(DESCRIPTIONS)}", "parameter")
    is_share = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1
    if value is not None and not (value in _WORDS[key] if key in _WORDS else is_share):
        raise Fault(DESCRIPTIONS[key], "parameter")
    return value
