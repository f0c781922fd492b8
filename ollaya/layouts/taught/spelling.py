"""How alike two texts are in spelling, by the short runs of letters that they share."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Grams = NDArray[np.uint32]

_WORD = re.compile(r"\w+")
_MOST_GRAMS = 256
# Spelling catches the names and typos that an embedding blurs, but it is the lesser evidence.
_WEIGHT = 0.15
_STEP = np.uint64(1_000_003)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def grams(text: str) -> Grams:
    """Return hashes of the runs of 3 to 5 characters.

    The smallest hashes are kept: a bottom-k sketch.
    """
    return grams_of_each([text])[0]


def grams_of_each(texts: Sequence[str]) -> list[Grams]:
    """Return each text's `grams`, hashing all texts as one array."""
    spaced = [f" {' '.join(_WORD.findall(text.casefold()))} " for text in texts]
    letters = np.frombuffer("".join(spaced).encode("utf-32-le"), "<u4").astype(np.uint64)
    numbers = np.arange(len(texts) + 1, dtype=np.uint64) << _HALF
    text_of = np.repeat(numbers[:-1], list(map(len, spaced)))
    runs = letters[:-1] * _STEP + letters[1:]
    found = []
    for last in 2, 3, 4:
        runs = runs[:-1] * _STEP + letters[last:]
        # With its text's number in the high half, one sort orders the hashes of every text.
        keys = text_of[last:] | (runs * _SCRAMBLE >> _HALF)
        found.append(keys[text_of[last:] == text_of[:-last]])
    keys = np.sort(np.concatenate(found))
    keys = keys[_is_first(keys)]
    hashes = keys.astype(np.uint32)
    bounds = keys.searchsorted(numbers).tolist()
    return [hashes[start:stop][:_MOST_GRAMS] for start, stop in pairwise(bounds)]


class NgramIndex:
    """An inverted index of texts' character n-grams."""

    def __init__(self, hashes: Grams, owners: NDArray[np.uint16], count: int) -> None:
        """Index `count` texts. `hashes` are all their grams in order, and `owners` say whose."""
        starts = np.flatnonzero(_is_first(hashes))
        # A last entry without owners gives every search a place to end.
        self._hashes = np.append(hashes[starts], np.uint32(0xFFFFFFFF))
        self._starts = np.append(starts, len(hashes))
        self._counts = np.diff(self._starts, append=len(hashes))
        self._owners = owners
        self._scales = _WEIGHT / np.sqrt(np.maximum(np.bincount(owners, minlength=count), 1))

    @classmethod
    def of(cls, all_grams: Sequence[Grams]) -> Self:
        hashes = np.concatenate(all_grams)
        owners = np.repeat(np.arange(len(all_grams), dtype=np.uint16), list(map(len, all_grams)))
        order = np.argsort(hashes, kind="stable")
        return cls(hashes[order], owners[order], len(all_grams))

    def likeness(self, all_grams: Sequence[Grams]) -> NDArray[np.float32]:
        """Return [others, texts]: the weighted cosine of each two sets of grams."""
        found = np.empty((len(all_grams), len(self._scales)), np.float32)
        for line, own in zip(found, all_grams, strict=True):
            places = self._hashes.searchsorted(own)
            places = places[self._hashes[places] == own]
            counts = self._counts[places]
            indexes = (self._starts[places] - (counts.cumsum() - counts)).repeat(counts)
            indexes += np.arange(len(indexes))
            shared = np.bincount(self._owners.take(indexes), minlength=len(line))
            line[:] = shared * self._scales / max(len(own), 1) ** 0.5
        return found

    def arrays(self) -> list[NDArray[Any]]:
        """Return the hashes and the owners."""
        return [self._hashes.repeat(self._counts), self._owners]


def _is_first(ordered: NDArray[Any]) -> NDArray[np.bool_]:
    """Return whether each value differs from the one before it."""
    is_first = np.ones(len(ordered), np.bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return is_first
