"""A state's text as its writer meant it to be read, in the modes `plain` and `clean`."""

from typing import Any, NamedTuple

from ollaya.core.answerable import is_empty
from ollaya.core.cleaning.letters import plain_letters
from ollaya.core.cleaning.markup import read_document
from ollaya.core.cleaning.mime import decoded_mail
from ollaya.core.cleaning.quotations import latest_reply, without_trailing_quotation
from ollaya.core.modes import TextMode
from ollaya.core.questions import Content
from ollaya.core.results import SET_ASIDE
from ollaya.util import limits


class Cleaned(NamedTuple):
    """A cleaned state, and the kinds of thing that were set aside."""

    state: Content
    set_aside: list[str]


def clean(state: Content, mode: TextMode = TextMode.PLAIN) -> Cleaned:
    """Return the state with each of its strings read in that mode, and what was set aside."""
    if mode is TextMode.RAW:
        return Cleaned(state, [])
    cleaner = _Cleaner(mode)
    cleaned = cleaner.value(state)
    return Cleaned(cleaned, [kind for kind in SET_ASIDE if kind in cleaner.set_aside])


def has_no_text(state: Content) -> bool:
    """Whether the state is empty, or is only markup and invisible characters."""
    return is_empty(clean(state).state)


class _Cleaner:
    def __init__(self, mode: TextMode) -> None:
        self.set_aside: set[str] = set()
        self._mode = mode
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
        # Each step can uncover work for the next.
        text = self._noting("mime", text, decoded_mail(text))
        if page := read_document(text):
            text = self._noting("html", text, page.text)
            if page.lost_quotation:
                self.set_aside.add("quoted")
        text = self._noting("letters", text, plain_letters(text))
        text = self._noting("quoted", text, without_trailing_quotation(text))
        if self._mode is TextMode.CLEAN:
            text = self._noting("quoted", text, latest_reply(text))
        return text

    def _noting(self, kind: str, before: str, after: str) -> str:
        if after != before:
            self.set_aside.add(kind)
        return after
