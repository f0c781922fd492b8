"""Notices a state that denies what an option's taught rows say, or says what they deny.

An encoder puts "do not cancel" next to "cancel", so likeness alone would be sure of the opposite.
The judge's check for near misses is no substitute: it lets "do not unlock the door" through.
"""

import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence

# By the hash of a word's stem: 1 if a text affirms it, and -1 if it denies it.
Polarity = dict[str, int]
# The same for an option, times the share of its rows that have the word.
Cues = dict[str, float]

_TOKEN = re.compile(r"[^\W\d_]+(?:['’]t\b)?|[.,;:!?\n]")
_DENIES = re.compile(
    r"not|no|never|without|against|instead|(do|does|did|is|are|was|were|has|have|had|would|should"
    r"|wo|ai)n['’]?t|nicht|kein\w*|nie|pas|jamais|nunca|não|non|niet|geen|не|нет"
)
_ENDS_A_CLAUSE = re.compile(r"[.,;:!?\n]|but|and|so|because|just|only|aber|mais|pero|mas|ma|maar")
_DENIED_WORDS = 6
_STEM_LETTERS = 4
_SEARCHED_CHARACTERS = 4000
_LEAST_SHARE = 0.1
_TIMES_COMMONER = 3
_MOST_CUES = 24
# One row's "not" says little of how the others would be worded.
_FEWEST_DENIALS = 3
# Where more of an option's rows deny something, as complaints do, one more denial is ordinary.
_MOST_DENYING_SHARE = 0.2


def polarity(text: str) -> Polarity:
    """Return each word's polarity. One that the text both affirms and denies is affirmed."""
    found: Polarity = {}
    denying = 0
    for token in _TOKEN.findall(text[:_SEARCHED_CHARACTERS].casefold()):
        if _DENIES.fullmatch(token):
            denying = _DENIED_WORDS
        elif _ENDS_A_CLAUSE.fullmatch(token) or token == "longer":
            # "No longer" ends a thing, and so does not turn round a wish to end it.
            denying = 0
        else:
            if len(token) > 2:
                stem = f"{zlib.crc32(token[:_STEM_LETTERS].encode()):x}"
                found[stem] = max(found.get(stem, -1), -1 if denying else 1)
            denying = max(0, denying - 1)
    return found


def cues_by_option(rows: Sequence[tuple[Polarity, int]], options: int) -> list[Cues]:
    """Return the words that mark each option, and that its rows only affirm or only deny."""
    uses = [Counter[tuple[str, int]]() for _ in range(options)]
    sizes = Counter(label for _, label in rows)
    for words, label in rows:
        uses[label].update(words.items())
    denying = Counter(label for words, label in rows if -1 in words.values())
    everywhere = Counter(use for words, _ in rows for use in words.items())
    by_option = []
    for label, own in enumerate(uses):
        cues: Cues = {}
        for (stem, sign), count in own.most_common():
            share = count / sizes[label]
            elsewhere = (everywhere[stem, sign] - count) / max(1, len(rows) - sizes[label])
            is_marked = share >= max(_LEAST_SHARE, _TIMES_COMMONER * elsewhere)
            if sign > 0:
                is_steady = denying[label] <= _MOST_DENYING_SHARE * sizes[label]
            else:
                is_steady = count >= _FEWEST_DENIALS
            if is_marked and is_steady and (stem, -sign) not in own and len(cues) < _MOST_CUES:
                cues[stem] = round(sign * share, 2)
        by_option.append(cues)
    return by_option


def contradicts(words: Polarity, cues: Mapping[str, float]) -> bool:
    """Whether the cues that the text negates weigh over twice those that it matches."""
    weights = [sign * cues.get(stem, 0) for stem, sign in words.items()]
    return -sum(w for w in weights if w < 0) > 2 * sum(w for w in weights if w > 0)


def may_doubt(words: Polarity, cues: Mapping[str, float]) -> bool:
    """Whether the text contradicts an option, or denies anything where its rows seldom do."""
    is_unusual = -1 in words.values() and max(cues.values(), default=0) > 0
    return is_unusual or contradicts(words, cues)


def polarity_against(text: str, cues: Mapping[str, float]) -> Polarity:
    """Return the text's polarity, or nothing where that plainly cannot go against these cues."""
    matters = cues and (min(cues.values()) < 0 or _DENIES.search(text.casefold()))
    return polarity(text) if matters else {}
