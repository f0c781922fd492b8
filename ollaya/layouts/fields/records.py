"""A state with lists of named records, such as a house's devices, as sentences."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, Self

from attrs import frozen

from ollaya.core.questions import Content, as_text
from ollaya.layouts.state import as_lines
from ollaya.layouts.wording import words

_NAME_KEYS = ("name", "friendly_name", "title", "label")
_READING_KEYS = ("state", "status", "value")
_UNIT_KEYS = ("unit", "unit_of_measurement")
# Fewer entries without a name and a reading may well be a conversation.
_FEWEST_ENTRIES = 8
# In characters. A longer value is a text, and is read as one.
_LONGEST_VALUE = 80
_WORD = re.compile(r"[^\W_]+")
_PROSE = re.compile(r"[^\W\d_]{2,},? [^\W\d_]{2,}|[^\W\d_]{2}[.!?]$|[^\x00-\u2e7f]{2}")


class Record(NamedTuple):
    """One entry of a list."""

    name: str
    sentence: str

    def is_named_in(self, terms: Collection[str]) -> bool:
        """Whether every word of its name is among these."""
        return bool(own := terms_of(self.name)) and all(term in terms for term in own)

    def is_of_a_kind_in(self, terms: Collection[str]) -> bool:
        """Whether a word of its name is among these, as "window" is of "Bedroom window"."""
        return any(len(term) > 3 and term in terms for term in terms_of(self.name))


@frozen
class Inventory:
    """A state, as its records and its other fields."""

    records: Sequence[Record]
    others: dict[str, Any]
    # Whether each record has a reading, and so reads better as a sentence than as JSON.
    has_readings: bool

    @classmethod
    def of(cls, state: Content) -> Self | None:
        """Return the state's inventory, or None if it has no list of records."""
        if not isinstance(state, dict):
            return None
        lists = {key: found for key, value in state.items() if (found := _entries(value))}
        if not lists:
            return None
        entries = [entry for found in lists.values() for entry in found]
        others = {key: value for key, value in state.items() if key not in lists}
        has_readings = all(_first_key(entry, _READING_KEYS) for entry in entries)
        return cls(list(map(_record, entries)), others, has_readings)

    @property
    def prose(self) -> dict[str, str]:
        """The other fields that hold words, as a command or a note does."""
        texts = {key: value for key, value in self.others.items() if isinstance(value, str)}
        return {key: text for key, text in texts.items() if _PROSE.search(text)}

    def text(self, records: Sequence[Record]) -> str:
        """Return the other fields, and then these records."""
        return "\n".join(filter(None, [as_lines(self.others), *(r.sentence for r in records)]))


def terms_of(text: str) -> list[str]:
    """Return the text's words, in lower case and without a plural's s."""
    return [word.removesuffix("s") or word for word in _WORD.findall(text.lower())]


def _entries(value: Any) -> list[dict[str, Any]]:
    """Return the value's entries if it is a list or a mapping of short records, and else none."""
    if isinstance(value, dict):
        # An object of a few fields is one record, and no list of them.
        items = [
            {"name": words(key)} | (item if isinstance(item, dict) else {"state": item})
            for key, item in (value.items() if len(value) >= _FEWEST_ENTRIES else ())
        ]
    elif isinstance(value, list):
        items = [item if isinstance(item, dict) else {"name": item} for item in value]
    else:
        return []
    if not all(item and all(map(_is_short, item.values())) for item in items):
        return []
    if all(_first_key(item, _NAME_KEYS) and _first_key(item, _READING_KEYS) for item in items):
        return items
    names = {_name(item) for item in items}
    is_list_of_things = 2 * len(names) > len(items) and not any(map(_ends_a_sentence, items))
    return items if len(items) >= _FEWEST_ENTRIES and is_list_of_things else []


def _is_short(value: Any) -> bool:
    return len(as_text(value)) <= _LONGEST_VALUE


def _ends_a_sentence(entry: dict[str, Any]) -> bool:
    return any(as_text(value).endswith((".", "!", "?")) for value in entry.values())


def _first_key(entry: dict[str, Any], keys: Sequence[str]) -> str | None:
    return next((key for key in keys if key in entry), None)


def _name(entry: dict[str, Any]) -> str:
    return as_text(entry[_first_key(entry, _NAME_KEYS) or next(iter(entry))])


def _record(entry: dict[str, Any]) -> Record:
    rest = dict(entry)
    name = as_text(rest.pop(_first_key(entry, _NAME_KEYS) or next(iter(entry))))
    sentence = name
    if reading := _first_key(rest, _READING_KEYS):
        sentence += f" is {as_text(rest.pop(reading))}"
        if unit := _first_key(rest, _UNIT_KEYS):
            sentence += f" {as_text(rest.pop(unit))}"
    details = ", ".join(_details(rest))
    return Record(name, f"{sentence} ({details})." if details else f"{sentence}.")


def _details(entry: dict[str, Any]) -> Iterator[str]:
    for key, value in entry.items():
        yield f"{words(key)}: {'null' if value is None else as_text(value)}"
