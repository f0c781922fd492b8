"""Splits a long text into sentences, and those into passages of a bounded number of tokens."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_SENTENCE_END = re.compile(r"[.!?…؟।][\"'”’)\]]*\s+|[。！？]+|\n\s*")
# The most of a window that the next one repeats.
_OVERLAP = 1 / 3

CountTokens = Callable[[str], int]


class Passage(NamedTuple):
    """A piece of text, with its length in tokens."""

    text: str
    tokens: int


def sentences(text: str, size: int, count: CountTokens) -> Iterator[Passage]:
    """Yield the text's sentences. One of more than `size` tokens comes in shorter pieces."""
    start = 0
    for end in _SENTENCE_END.finditer(text):
        yield from _pieces(text[start : end.end()], size, count)
        start = end.end()
    yield from _pieces(text[start:], size, count)


def windows(text: str, size: int, count: CountTokens) -> Iterator[str]:
    """Yield overlapping parts of about `size` tokens at most, which together hold all the text."""
    held: list[Passage] = []
    for sentence in sentences(text, size, count):
        if held and _tokens(held) + sentence.tokens > size:
            yield "".join(each.text for each in held).strip()
            while _tokens(held) > min(size * _OVERLAP, size - sentence.tokens):
                del held[0]
        held.append(sentence)
    if held:
        yield "".join(each.text for each in held).strip()


def passages(text: str, least: int, most: int, count: CountTokens) -> list[Passage]:
    """Return the sentences, each joined with the next while it has fewer than `least` tokens."""
    joined: list[Passage] = []
    for sentence in sentences(text, most, count):
        last = joined[-1] if joined else None
        if last and last.tokens < least and last.tokens + sentence.tokens <= most:
            joined[-1] = Passage(last.text + sentence.text, last.tokens + sentence.tokens)
        else:
            joined.append(sentence)
    return joined


def _tokens(held: Sequence[Passage]) -> int:
    return sum(each.tokens for each in held)


def _pieces(sentence: str, size: int, count: CountTokens) -> Iterator[Passage]:
    """Yield the sentence, or if it is too long for a window, pieces short enough to overlap."""
    tokens = count(sentence)
    if tokens <= size or len(sentence) == 1:
        if sentence.strip():
            yield Passage(sentence, max(1, tokens))
        return
    length = max(1, int(len(sentence) * size * _OVERLAP * 0.8 / tokens))
    start = 0
    while start < len(sentence):
        stop = sentence.rfind(" ", start, start + length) + 1 or start + length
        yield from _pieces(sentence[start:stop], size, count)
        start = stop
