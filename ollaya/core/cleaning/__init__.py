"""A state as a reader sees it: plain letters, no markup, and no quoted mail or signature."""

from typing import Any, NamedTuple

from ollaya.core.cleaning.letters import plain_letters
from ollaya.core.cleaning.mail import newest_message
from ollaya.core.cleaning.markup import visible_text
from ollaya.core.questions import Content
from ollaya.core.results import SET_ASIDE
from ollaya.util import limits


class Cleaned(NamedTuple):
    """A cleaned state, and the kinds of thing that were set aside."""

    state: Content
    set_aside: list[str]


def clean(state: Content) -> Cleaned:
    """Return the state with each of its strings cleaned, and the kinds of thing set aside."""
    cleaner = _Cleaner()
    cleaned = cleaner.value(state)
    return Cleaned(cleaned, [kind for kind in SET_ASIDE if kind in cleaner.set_aside])


class _Cleaner:
    def __init__(self) -> None:
        self.set_aside: set[str] = set()
        self._characters = 0

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        return self._text(value) if isinstance(value, str) else value

    def _text(self, text: str) -> str:
        self._characters += len(text)
        # Such a state is refused when it is tokenized, and that refusal should come quickly.
        if self._characters > limits.TEXT_CHARACTERS:
            return text
        # Markup goes first, as it can spell invisible characters and quotations.
        text = self._noting("html", text, visible_text(text))
        text = self._noting("letters", text, plain_letters(text))
        return self._noting("quoted", text, newest_message(text))

    def _noting(self, kind: str, before: str, after: str) -> str:
        if after != before:
            self.set_aside.add(kind)
        return after
