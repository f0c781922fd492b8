"""The router's `script` strategy: is this state in English?"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from ollaya.core.cleaning import clean
from ollaya.core.questions import Content, Question

ENGLISH = "english"
MULTILINGUAL = "multilingual"

_CHARACTERS = 4000
_WORDS = 120
_DEPTH = 6
# An HTML mail may open with many thousand characters of styles.
_CHARACTERS_TO_CLEAN = 32_000
# Addresses, domains, paths, SKUs and user names are not language.
_CODE = re.compile(r"[0-9_@/\\#=]|\w\.\w")
_WORD = re.compile(r"[^\W\d_]+(?:'[^\W\d_]+)?")
_SCRIPT_NAMES = {"cjk": "han", "hiragana": "kana", "katakana": "kana", "fullwidth": "latin"}
_WEAK = 0.5
# NgramIndex that are common in English and rare in the other languages of the Latin script.
_ENGLISH_SPELLING = re.compile(
    r"(?:ing|[a-z]{3}ed|ly|ness|less|ful|ous|ight|[^aeiou]y|[aeo]y|[aeo]w|tch|dge|ble)s?$"
    r"|^(?:wh|wr|th|sh)|(?:th|sh|ck)$|ough|oa[dkst]|ea[dklmprst]|ee[dp]|oo[dklm]|ou[tn][^aeiou]?$"
)


class Route(NamedTuple):
    """Which route a text's language calls for, and why."""

    # None leaves the choice to the router's default.
    key: str | None
    reason: str
    # It has words, and none is of a language that is listed here.
    has_unknown_words: bool = False


class _Lexicon(NamedTuple):
    languages_of: dict[str, tuple[str, ...]]
    # One named group per language, for spellings that English lacks.
    spellings: re.Pattern[str]


def route_by_questions(questions: Sequence[Question]) -> Route | None:
    """Return the multilingual route if a question needs it, whatever the state's language."""
    for question in questions:
        own = [] if question.instructions == question.id else [question.instructions]
        # English instructions often come with foreign names as labels, such as dishes or cities.
        words = own or [text or label for label, text in question.options.items()]
        if (found := route_by_script(words)).key == MULTILINGUAL:
            return Route(MULTILINGUAL, f"{found.reason} in a question")
    return None


def route_as_cleaned(state: Content) -> Route:
    """Route by what a reader sees of the state's start, rather than by its markup."""
    pieces = []
    length = 0
    for piece in _strings(state, 0):
        pieces.append(piece[: _CHARACTERS_TO_CLEAN - length])
        if (length := length + len(piece) + 1) >= _CHARACTERS_TO_CLEAN:
            break
    return route_by_script(clean(pieces).state)


def route_by_script(state: Content) -> Route:
    text = _text(state)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("’", "'")
        letters: Counter[str] = Counter()
        for character, count in Counter(text).items():
            if character.isalpha():
                letters[_script(character)] += count
        script = max(letters, key=lambda name: (letters[name], name != "latin"), default="latin")
        if script != "latin":
            return Route(MULTILINGUAL, f"{script} script")
    elif not any(map(str.islower, text)):
        # A card statement's line is names in any language, and the English model reads those best.
        return (
            Route(ENGLISH, "capitals without accents")
            if text.isupper()
            else Route(None, "no letters")
        )
    return _route_by_words(text)


def _route_by_words(text: str) -> Route:
    lexicon = _lexicon()
    votes: dict[str, float] = {}
    accented = 0.0
    for word, may_be_name in _words(text):
        elided = "it'" if word.endswith("'s") else word.partition("'")[0] + "'"
        languages = lexicon.languages_of.get(word) or (
            lexicon.languages_of.get(elided, ()) if "'" in word else ()
        )
        weight = _WEAK if may_be_name or len(word) < 3 else 1.0
        if "English" in languages:
            # A word that another language has too counts the same for both.
            weight = 1.0 if len(languages) == 1 else weight
        elif not word.isascii():
            accented += _WEAK if may_be_name else 1.0
        elif not languages and not may_be_name and (spelling := lexicon.spellings.search(word)):
            languages = (str(spelling.lastgroup),)
            weight = _WEAK
        for language in languages:
            votes[language] = votes.get(language, 0) + weight
    english = votes.pop("English", 0)
    language = max(votes, key=votes.__getitem__, default="")
    foreign = accented + votes.get(language, 0)
    if foreign >= 1 and foreign > english:
        return Route(MULTILINGUAL, f"{language} words" if language else "accented Latin text")
    if english:
        return Route(ENGLISH, "English Latin text")
    words = [word for word, _ in _words(text)]
    is_unknown = bool(words) and not any(map(_ENGLISH_SPELLING.search, words))
    return Route(None, "no sign of a language", is_unknown)


def _words(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each word in lower case, and whether it has a capital within a sentence."""
    # In a line that is all capitalised words, the first is a name like the rest.
    starts_sentence = not (text.istitle() and " " in text)
    for token in text.split(None, _WORDS)[:_WORDS]:
        for word in _words_in(token):
            yield word.lower(), word[0].isupper() and not starts_sentence
        starts_sentence = token[-1] in ".!?:"


def _words_in(token: str) -> list[str]:
    if token.isalpha():
        return [token]
    return [] if _CODE.search(token) else _WORD.findall(token)


def _text(state: Content) -> str:
    pieces = []
    length = 0
    for piece in _strings(state, 0):
        pieces.append(piece[:_CHARACTERS])
        if (length := length + len(piece) + 1) > _CHARACTERS:
            break
    return " ".join(pieces)[:_CHARACTERS]


def _strings(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < _DEPTH:
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item, depth + 1)


def _script(letter: str) -> str:
    if letter < "\u0250" or "\u1e00" <= letter <= "\u1eff":
        return "latin"
    name = re.split("[ -]", unicodedata.name(letter, "other"))[0].lower()
    return _SCRIPT_NAMES.get(name, name)


@cache
def _lexicon() -> _Lexicon:
    languages_of: dict[str, tuple[str, ...]] = {}
    spellings = []
    language = ""
    for line in (files(__package__) / "words.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            language = line.strip("[]")
        elif line.startswith("~"):
            spellings.append(f"(?P<{language}>{line[1:].strip()})")
        elif not line.startswith("#"):
            for word in line.split():
                languages_of[word] = tuple(dict.fromkeys((*languages_of.get(word, ()), language)))
    return _Lexicon(languages_of, re.compile("|".join(spellings)))
