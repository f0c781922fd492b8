"""The labels that are one token each in a GGUF's vocabulary."""

import itertools
import string
from collections.abc import Iterable

from ollaya.backends.llama.vocabulary import Vocabulary
from ollaya.util import limits
from ollaya.util.jsontext import JsonObject


def letter_table(vocabulary: Vocabulary, before: str) -> JsonObject | None:
    """Return A to Z, then as many pairs of letters as are one token."""
    letters = list(string.ascii_uppercase)
    pairs = ["".join(pair) for pair in itertools.product(letters, repeat=2)]
    table = label_table(vocabulary, letters + pairs, before)
    return table if table["strings"][:26] == letters else None


def label_table(vocabulary: Vocabulary, labels: Iterable[str], before: str) -> JsonObject:
    usable = {
        label: ids[0]
        for label in labels
        if len(ids := vocabulary.encode_plain(before + label)) == 1
        and vocabulary.decode(ids).strip() == label
    }
    kept = list(usable)[: limits.CHOICE_OPTIONS]
    table: JsonObject = {"strings": kept, "ids": [usable[label] for label in kept]}
    return table | {"before": before} if before else table
