"""Labels as people, annotation tools, R and pandas write them."""

import ast
import difflib
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress

from ollaya.core.cleaning.letters import plain_letters
from ollaya.core.questions import Question, as_text
from ollaya.tables.names import fold
from ollaya.util.errors import InvalidInput

TRUTHS = {"true": 1, "yes": 1, "y": 1, "t": 1, "1": 1, "false": 0, "no": 0, "n": 0, "f": 0, "0": 0}
# What programs write for a missing value.
BLANKS = {"na", "nan", "<na>", "#n/a", "null"}
# These stand for one too, but people also give options such names.
DOUBTFUL_BLANKS = {"none", "n/a"}
# In place of an option's index.
NO_LABEL = -2
NOT_AN_OPTION = -1

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
_LONGEST_WRAPPED = 1000
# Where annotation tools keep a label, and the objects that Label Studio puts around those.
_LABEL_KEYS = ("choices", "rating", "label")
_WRAPPER_KEYS = ("result", "value")


def written(cell: object) -> str:
    """Return a cell's label, without the list or object that an annotation tool adds."""
    if isinstance(cell, str) and cell.strip()[:1] in ("[", "{") and len(cell) < _LONGEST_WRAPPED:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell.strip())
    if isinstance(cell, dict) and cell:
        inner = [cell[key] for key in _LABEL_KEYS if key in cell]
        if not (inner := inner or [cell[key] for key in _WRAPPER_KEYS if key in cell]):
            raise InvalidInput(
                "its label is an object; name the value in it with a dotted path, "
                f"as in --label COLUMN.{str(next(iter(cell)))[:40]}"
            )
        cell = inner
    if isinstance(cell, list):
        if len(labels := {written(item) for item in cell} - {""}) > 1:
            raise InvalidInput(
                f"it has {len(labels)} labels for one question; keep one, "
                "name one with a dotted path, or ask about each with --label COLUMN:multi"
            )
        return labels.pop() if labels else ""
    return "" if cell in (None, {}) else unicodedata.normalize("NFC", str(cell).strip())


def spelling(label: str) -> str:
    """Return what is left of a label without case, styled letters, or a whole number's ",00"."""
    whole = _WHOLE_NUMBER.fullmatch(label.strip())
    return whole[1] if whole else fold(" ".join(plain_letters(label).split()))


def read_column(
    question: Question,
    labels: Collection[str],
    *,
    prefers_names: bool,
    may_add_labels: bool = False,
) -> dict[str, int]:
    """Return the option that each label means. One reading holds for all of them.

    With `may_add_labels`, a choice's "none" is a label that it lacks, and not a missing one.
    """
    options = list(question.options)
    by_key = _index(options, question.type == "noul")
    described = map(as_text, question.options.values())
    by_name = {} if question.type == "noul" else _index(list(described))
    may_grow = may_add_labels and question.type == "choice"
    blanks = (BLANKS if may_grow else BLANKS | DOUBTFUL_BLANKS) - by_key.keys() - by_name.keys()
    used = {spelling(label) for label in labels if label} - blanks
    known = by_name | by_key
    if any(by_key.get(word, index) != index for word, index in by_name.items()):
        # Some word is one option's key and another's name, as when levels are named 1 to 5.
        keys, names = (len(used & reading.keys()) for reading in (by_key, by_name))
        differ = any(by_key.get(word) != by_name.get(word) for word in used)
        if question.type == "score" and keys == names == len(used) and differ and not prefers_names:
            raise InvalidInput(
                f"the labels for {question.id} fit both its levels' names and their places from 0; "
                f"give --label {question.id} to read them as names, or name the levels in words"
            )
        names_win = names > keys or (names == keys and question.type == "score")
        known = by_name if names_win else by_key
    found = {label: known.get(spelling(label), NOT_AN_OPTION) for label in labels}
    if question.type == "choice" and known is not by_name:
        # Labels that differ only in case are told apart by an exact match.
        found |= {label: options.index(label) for label in labels if label in question.options}
    return found | {label: NO_LABEL for label in labels if not label or spelling(label) in blanks}


def _index(words: list[str], is_noul: bool = False) -> dict[str, int]:
    """Return each word's index. A word that two options share means neither."""
    if is_noul:
        return TRUTHS
    spelt = list(map(spelling, words))
    return {word: index for index, word in enumerate(spelt) if word and spelt.count(word) == 1}


def not_an_option(question: Question, label: str) -> str:
    expected = "true or false"
    if question.type == "score":
        expected = (
            f"a level's name, or its place from 0 to {len(question.options) - 1}, like the others"
        )
    elif question.type == "choice":
        nearest = difflib.get_close_matches(label[:100], question.options)
        expected = "one of its choices" + (f", such as {' or '.join(nearest)}" if nearest else "")
    return f"the label {label[:40]!r} for {question.id} is not {expected}"
