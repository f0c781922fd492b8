"""A question's text, reworded into what an entailment model can judge. English only."""

import re
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Texts = TypeVarTuple("Texts")

_KEPT_RESULTS = 1024
_LONGEST_KEPT = 200
_SEPARATORS = re.compile(r"[_\s]+|(?<=[a-z])(?=[A-Z][a-z])")
AUXILIARY = (
    r"is|are|was|were|does|do|did|has|have|had|can|could|will|would|should|must|may|might|shall"
)
_SENTENCE = re.compile(
    r"(?i)(?:it|they|there|he|she|i|we|you|someone|somebody|something|nothing|nobody) "
    rf"|(?:the|this|a|an) (?:[\w'-]+ ){{1,3}}(?:{AUXILIARY}|(?:\w{{2,}}[^su\W]s)(?= (?!and|or)))\b"
)
_CATCH_ALL = re.compile(
    r"(?i)(others?|none|neither|unknown|unclear|misc|miscellaneous|n/a|out of scope"
    r"|none of (these|those|them|the (above|others?))|(anything|everything|something) else"
    r"|any other( \w+)?)\.?"
)


def kept_if_short(work: Callable[[*Texts], T]) -> Callable[[*Texts], T]:
    """Keep a function's results for short texts, as the same options come with each request."""
    kept = lru_cache(_KEPT_RESULTS)(work)

    @wraps(work)
    def either(*texts: *Texts) -> T:
        is_short = sum(len(str(text)) for text in texts) <= _LONGEST_KEPT
        return kept(*texts) if is_short else work(*texts)

    return either


@kept_if_short
def words(label: str) -> str:
    """Return a label as words: `card arrival` for `card_arrival` or `cardArrival`."""
    spaced = _SEPARATORS.sub(" ", label).strip()
    return spaced if " " in label or label.isupper() else spaced.lower()


def phrase(text: str) -> str:
    """Return the text without a sentence's capital and full stop, fit to follow other words."""
    text = text.strip().removesuffix(".")
    return text[0].lower() + text[1:] if re.match(r"[A-Z][a-z]|A ", text) else text


def is_sentence(text: str) -> bool:
    """Whether it starts with a subject and has a verb, unlike a list of nouns."""
    return bool(_SENTENCE.match(text))


@kept_if_short
def is_catch_all(label: str) -> bool:
    """Whether the label stands for all that the other options do not."""
    return bool(_CATCH_ALL.fullmatch(words(label)))
