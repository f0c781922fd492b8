"""Turns a yes/no question into the statement that its answer is yes."""

import re
from collections.abc import Sequence

from ollaya.layouts.encoders.entailment.english import lexicon

_LONGEST_SUBJECT = 5
_AUXILIARY = "|".join(sorted(lexicon.AUXILIARIES))
_YES_NO = re.compile(
    rf"(?is)(?P<opening>[^,?]{{1,80}}, )?(?P<verb>{_AUXILIARY})(?:n['’]t)?"
    r" +(?P<clause>[^?\s][^?]{0,500}?)(?:\?(?P<more>.*)|\s*)"
)
_PARTICIPLE = re.compile(r"\w{2,}(ing|[^e]ed)")
_ADJECTIVE = re.compile(r"\w{2,}(ive|ous|ful|less|able|ible|ic|al)|urgent|relevant|safe|happy")


def statement(text: str) -> str | None:
    """Return the question as a statement, or None unless it is sure where the subject ends.

    Sentences that follow the question follow the statement.
    """
    if not (asked := _YES_NO.fullmatch(text.strip())):
        return None
    # Without a question mark, "Do not count jokes." is an order.
    if asked["more"] is None and asked["verb"].lower() in ("do", "have"):
        return None
    if not (clause := in_statement_order(asked["verb"].lower(), asked["clause"].rstrip("."))):
        return None
    return capitalised(f"{asked['opening'] or ''}{clause}.{asked['more'] or ''}")


def in_statement_order(auxiliary: str, clause: str) -> str | None:
    """For "does" and "the app start", return "the app starts"."""
    words = clause.split()
    lowered = [word.lower().strip(",`") for word in words]
    if not (length := _subject_length(auxiliary, lowered)):
        return None
    subject, predicate = words[:length], words[length:]
    is_coordinated = "or" in lowered[length:] or "and" in lowered[length:]
    # With "does" kept, a second verb or a negation needs no change of form.
    if auxiliary == "does" and lowered[length] in lexicon.VERBS and not is_coordinated:
        return " ".join([*subject, _third_person(predicate[0]), *predicate[1:]])
    if auxiliary == "do" and lowered[length] != "not":
        return " ".join(words)
    return " ".join([*subject, auxiliary, *predicate])


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def _subject_length(auxiliary: str, words: Sequence[str]) -> int | None:
    if len(words) < 2:
        return None
    if words[0] in lexicon.PRONOUNS or len(words) == 2:
        return 1
    takes_verb = auxiliary not in (*lexicon.FORMS_OF_BE, "has", "have", "had")
    ends_subject = _ends_before_verb if takes_verb else _ends_before_complement
    needs_noun = words[0] in lexicon.DETERMINERS - lexicon.DEMONSTRATIVES
    for length in range(2 if needs_noun else 1, min(len(words), _LONGEST_SUBJECT + 1)):
        if words[length - 1] in ("of", *lexicon.PREPOSITIONS):
            return None
        if not words[length - 1].endswith(("'s", "’s")) and ends_subject(words, length):
            return length
    return None


def _ends_before_verb(words: Sequence[str], length: int) -> bool:
    word, rest = words[length], words[length + 1 :]
    if not rest or word in lexicon.ADVERBS or (word.endswith("ly") and word not in lexicon.VERBS):
        return _may_end_subject(words, length)
    if word in ("of", *lexicon.PREPOSITIONS):
        return False
    if word not in lexicon.VERBS:
        return rest[0] in lexicon.DETERMINERS and _may_end_subject(words, length)
    # In "the customer request include", the first of two possible verbs is a noun.
    if _is_noun(word) and rest[0] in lexicon.VERBS and not _is_noun(rest[0]):
        return False
    is_after_determiner = words[length - 1] in lexicon.DETERMINERS
    return not (is_after_determiner and (rest[0] in lexicon.VERBS or _is_noun(rest[0])))


def _ends_before_complement(words: Sequence[str], length: int) -> bool:
    last, word, rest = words[length - 1], words[length], words[length + 1 :]
    if word in (*lexicon.DETERMINERS, *lexicon.PREPOSITIONS, *lexicon.ADVERBS) or not rest:
        return _may_end_subject(words, length)
    if _is_noun(word) or word == "of":
        return False
    is_participle = word in lexicon.IRREGULAR_PARTICIPLES or bool(_PARTICIPLE.fullmatch(word))
    if last in lexicon.DETERMINERS:
        # "Is this written by a child?", but not "Is this written complaint serious?".
        describes = is_participle or bool(_ADJECTIVE.fullmatch(word))
        return describes and rest[0] in (*lexicon.PREPOSITIONS, *lexicon.DETERMINERS, "or", "and")
    return _is_noun(last) or is_participle


def _may_end_subject(words: Sequence[str], length: int) -> bool:
    """Whether a subject may end there. A long one must end in a known noun, not an adjective."""
    return length <= 2 or _is_noun(words[length - 1])


def _is_noun(word: str) -> bool:
    return word in lexicon.NOUNS or word.removesuffix("s") in lexicon.NOUNS


def _third_person(verb: str) -> str:
    if verb == "have":
        return "has"
    if re.search(r"[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return verb + ("es" if verb.endswith(("s", "sh", "ch", "x", "o")) else "s")
