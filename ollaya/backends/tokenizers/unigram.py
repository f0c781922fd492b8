"""A Unigram tokenizer that takes a few megabytes and loads at once.

`tokenizers` holds the vocabulary as a trie of hash maps, which for DeBERTa is over 100 MB and most
of a load. Here it still normalises and splits the text, and only the last step, choosing each
word's likeliest pieces, runs on a flat hash table.
"""

import json
import math
import zlib
from array import array
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import tokenizers

from ollaya.backends.tokenizers.substrings import occurring

_UNKNOWN_PENALTY = 10.0
_EMPTY = -1
_REMEMBERED_WORDS = 4096
_REMEMBERED_LENGTH = 40
_FEW_CHARACTERS = 2000
_MOST_LOOKUPS = 100_000


def condense(tokenizer_file: Path) -> bytes | None:
    """Return what `Unigram` loads, or None for a tokenizer that it would not match exactly."""
    whole = json.loads(tokenizer_file.read_bytes())
    model = whole["model"]
    added = whole.get("added_tokens") or []
    is_plain = not model.get("byte_fallback") and all(token["special"] for token in added)
    if model.get("type") != "Unigram" or model.get("unk_id") is None or not is_plain:
        return None
    if not (whole.get("normalizer") and whole.get("pre_tokenizer")):
        return None
    # Without its control pieces, a vocabulary can only spell them out.
    controls = {token["content"] for token in added}
    pieces = ["" if piece in controls else piece for piece, _ in model["vocab"]]
    slots = array("i", [_EMPTY]) * (2 * len(pieces) + 1)
    for piece, index in {piece: index for index, piece in enumerate(pieces)}.items():
        slot = zlib.crc32(piece.encode()) % len(slots)
        while slots[slot] != _EMPTY:
            slot = (slot + 1) % len(slots)
        slots[slot] = index
    sections = [
        "".join(pieces).encode(),
        array("i", accumulate((len(piece.encode()) for piece in pieces), initial=0)).tobytes(),
        slots.tobytes(),
        array("d", (score for _, score in model["vocab"])).tobytes(),
    ]
    header = {
        "splitter": {key: whole[key] for key in ("normalizer", "pre_tokenizer")},
        "unknown": [model["unk_id"], min(score for _, score in model["vocab"]) - _UNKNOWN_PENALTY],
        "longest": max(map(len, pieces)),
        "sizes": list(map(len, sections)),
    }
    return b"".join([json.dumps(header).encode(), b"\n", *sections])


class Unigram:
    """A `Tokenizer` on the table that `condense` writes."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            header = json.loads(file.readline())
            self._text, edges, slots, scores = map(file.read, header["sizes"])
        self._edges = memoryview(edges).cast("i")
        self._slots = memoryview(slots).cast("i")
        self._scores = memoryview(scores).cast("d")
        no_model = {"model": {"type": "WordLevel", "vocab": {}, "unk_token": ""}}
        splitter = tokenizers.Tokenizer.from_str(json.dumps(header["splitter"] | no_model))
        self._normalizer = splitter.normalizer
        self._pre_tokenizer = splitter.pre_tokenizer
        (self._unknown, self._unknown_score) = header["unknown"]
        self._longest = header["longest"]
        self._remembered = lru_cache(_REMEMBERED_WORDS)(self._pieces)

    @property
    def start(self) -> list[int]:
        return []

    def encode_plain(self, text: str) -> list[int]:
        normalised = self._normalizer.normalize_str(text)
        words = [word for word, _ in self._pre_tokenizer.pre_tokenize_str(normalised)]
        if len(normalised) > _FEW_CHARACTERS and self._lookups(set(words)) > _MOST_LOOKUPS:
            return self._by_the_library(words)
        ids: list[int] = []
        for word in words:
            ids += self._remembered(word) if len(word) <= _REMEMBERED_LENGTH else self._pieces(word)
        return ids

    def encode(self, text: str) -> list[int]:
        raise AssertionError("a layout that reads special tokens is never given this tokenizer")

    def decode(self, ids: Sequence[int]) -> str:
        raise AssertionError("a layout that reads special tokens is never given this tokenizer")

    def _lookups(self, words: Iterable[str]) -> int:
        return sum(len(word) * min(len(word), self._longest) for word in words)

    def _by_the_library(self, words: list[str]) -> list[int]:
        """Tokenize with the library, on just these words' pieces. `_pieces` is too slow."""
        found = occurring(self._text, self._edges, " ".join(set(words)))
        # The library scores an unknown character from its least likely piece.
        vocabulary = [("", self._unknown_score + _UNKNOWN_PENALTY)]
        vocabulary += [
            (self._text[self._edges[i] : self._edges[i + 1]].decode(), self._scores[i])
            for i in found
        ]
        model = tokenizers.models.Unigram(vocabulary, 0, False)
        ids = [self._unknown, *found]
        return [ids[token.id] for word in words for token in model.tokenize(word)]

    def _pieces(self, word: str) -> list[int]:
        """Return a word's likeliest pieces, by Viterbi.

        It tries them in the library's order, so that ties fall the same way.
        """
        best = [0.0, *[-math.inf] * len(word)]
        last_piece = [(0, 0)] * len(best)
        for start in range(len(word)):
            for stop in range(start + 1, min(len(word), start + self._longest) + 1):
                piece = self._id(word[start:stop].encode())
                if piece is not None:
                    score = best[start] + self._scores[piece]
                elif stop == start + 1:
                    piece = self._unknown
                    score = best[start] + self._unknown_score
                else:
                    continue
                if score > best[stop]:
                    best[stop] = score
                    last_piece[stop] = (start, piece)
        ids: list[int] = []
        stop = len(word)
        while stop:
            stop, piece = last_piece[stop]
            if not (piece == self._unknown and ids[-1:] == [piece]):
                ids.append(piece)
        return ids[::-1]

    def _id(self, piece: bytes) -> int | None:
        slot = zlib.crc32(piece) % len(self._slots)
        while (index := self._slots[slot]) != _EMPTY:
            if self._text[self._edges[index] : self._edges[index + 1]] == piece:
                return index
            slot = (slot + 1) % len(self._slots)
        return None
