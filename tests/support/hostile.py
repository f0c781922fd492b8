"""States within the body limit that are as hard to tokenize as we can make them."""

import random
import string

_LONG_WORDS = "international responsibilities characteristics telecommunications".split()  # noqa: SIM905


def _drawn(pieces, count):
    return "".join(random.Random(0).choices(pieces, k=count))


STATES = {
    "one letter": lambda: "a" * 499_000,
    "one letter to the limit": lambda: "a" * 8_000_000,
    "dashes": lambda: "-" * 1_000_000,
    "spaces": lambda: " " * 8_000_000,
    "expanding": lambda: "\ufdfa" * 499_000,
    "unknown": lambda: "\U00020000" * 690_000,
    "marks": lambda: "\u0301\u0316" * 500_000,
    "random letters": lambda: _drawn(string.ascii_lowercase, 1_000_000),
    "punctuation": lambda: _drawn("!?.,", 1_000_000),
    "long words joined": lambda: _drawn(_LONG_WORDS, 60_000),
    "a key over many values": lambda: {"k" * 1_000_000: [1] * 200_000},
    "many values": lambda: [{"a": {}}] * 80_000,
}
