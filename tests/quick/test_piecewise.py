"""Tokenizing is bounded, and stops when nobody waits for it."""

from array import array
from itertools import accumulate

import pytest

from ollaya.backends.tokenizers.piecewise import Piecewise
from ollaya.backends.tokenizers.substrings import occurring
from ollaya.layouts.state import as_lines
from ollaya.store.progress import Progress
from ollaya.util import limits
from ollaya.util.errors import Abandoned, InputTooLong


class OneTokenAPiece:
    def __init__(self, after_each=lambda: None):
        self.pieces, self._after_each = [], after_each

    def encode(self, text):
        self.pieces.append(text)
        self._after_each()
        return [1]


@pytest.mark.parametrize(
    ("text", "most"), [("a" * 499_000, 131_072), ("\ufdfa" * 50_000, 4096), ("ab cd " * 9, 54)]
)
def test_pieces_make_up_the_text_and_stay_small_once_normalised(text, most):
    inner = OneTokenAPiece()
    Piecewise(inner, lambda: None).encode(text)
    assert "".join(inner.pieces) == text
    assert max(map(len, inner.pieces)) <= most


def test_pieces_end_between_words():
    inner = OneTokenAPiece()
    Piecewise(inner, lambda: None).encode("tokenizer " * 50_000)
    assert {word for piece in inner.pieces for word in piece.split()} == {"tokenizer"}


def test_it_stops_when_the_client_leaves():
    progress = Progress()
    inner = OneTokenAPiece(progress.abandon)
    with pytest.raises(Abandoned):
        Piecewise(inner, progress.check).encode("a" * 499_000)
    assert len(inner.pieces) == 1


@pytest.mark.parametrize(("character", "expansion"), [(" ", 1), ("\ufdfa", 18)])
def test_the_limit_on_characters(character, expansion):
    tokenizer, most = Piecewise(OneTokenAPiece(), lambda: None), limits.TEXT_CHARACTERS // expansion
    assert tokenizer.encode(character * most)
    with pytest.raises(InputTooLong):
        tokenizer.encode(character * (most + 1))


def test_a_key_over_many_values_is_not_spelled_out_past_the_limit():
    assert limits.TEXT_CHARACTERS < len(as_lines({"k" * 1000: [1] * 100_000})) < 1.01 * 2**20


def test_the_pieces_that_occur_in_a_text():
    pieces = [piece.encode() for piece in ("", "a", "ba", "bé", "abab", "ababab", "c", "é")]
    edges = memoryview(array("i", accumulate(map(len, pieces), initial=0)))
    assert occurring(b"".join(pieces), edges, "ababé") == [1, 2, 3, 4, 7]
