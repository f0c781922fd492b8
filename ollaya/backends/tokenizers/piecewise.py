"""Tokenizes long text a piece at a time, so that the work is bounded and can be stopped."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence

from ollaya.backends.engine import CancelCheck
from ollaya.layouts.base import Tokenizer
from ollaya.util import limits
from ollaya.util.errors import InputTooLong, Issue

# Tokenizing takes a few hundred times a text's size. This is more than most models read, so the
# part that they do read is tokenized whole.
_PIECE_BYTES = 131_072


class Piecewise:
    """A `Tokenizer` that gives another a piece of text at a time.

    Stops once past the limit on a state's tokens, so a count above that is a lower bound.
    """

    def __init__(self, tokenizer: Tokenizer, check: CancelCheck) -> None:
        self._tokenizer = tokenizer
        self._check = check

    @property
    def start(self) -> list[int]:
        return self._tokenizer.start

    def encode(self, text: str) -> list[int]:
        return self._bounded(self._tokenizer.encode, text)

    def encode_plain(self, text: str) -> list[int]:
        return self._bounded(self._tokenizer.encode_plain, text)

    def decode(self, ids: Sequence[int]) -> str:
        return self._tokenizer.decode(ids)

    def _bounded(self, encode: Callable[[str], list[int]], text: str) -> list[int]:
        if 0 < len(text) <= _PIECE_BYTES and text.isascii():
            self._check()
            return encode(text)
        ids: list[int] = []
        size = 0
        for piece, piece_size in _pieces(text):
            self._check()
            if (size := size + piece_size) > limits.TEXT_CHARACTERS:
                raise _too_long()
            ids += encode(piece)
            if len(ids) > limits.STATE_TOKENS:
                break
        return ids


def _pieces(text: str) -> Iterator[tuple[str, int]]:
    """Yield each piece with its length once normalised, as one character can become 18."""
    start = 0
    while start < len(text):
        length = _PIECE_BYTES
        while (
            len((normalised := _normalised(text[start : start + length])).encode()) > _PIECE_BYTES
        ):
            length //= 2
        stop = start + length
        if stop < len(text) and (space := text.rfind(" ", start + length // 2, stop)) > 0:
            stop = space
            normalised = _normalised(text[start:stop])
        yield text[start:stop], max(len(normalised), min(stop, len(text)) - start)
        start = stop


def _normalised(text: str) -> str:
    # A character at a time: ordering a long run of combining marks takes quadratic time.
    if text.isascii():
        return text
    return text.translate({ord(c): unicodedata.normalize("NFKC", c) for c in set(text)})


def _too_long() -> InputTooLong:
    most = limits.TEXT_CHARACTERS
    message = f"a state or a question's text has more than {most:,} characters, which is the limit"
    return InputTooLong.of(Issue(("state",), message, "input_too_long", {"max_characters": most}))
