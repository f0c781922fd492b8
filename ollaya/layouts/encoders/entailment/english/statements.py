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
_ADJECTIVE = re.compile(r"\w{2,}(ive|ous|ful|less|able|ible|ic|al)")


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
    subject = words[:length]
    predicate = words[length:]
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
    if words[0] in lexicon.PRONOUNS or (len(words) == 2 and words[0] not in ("the", "a", "an")):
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
    """Whether the verb surely comes next. In "the pull request change", two words could be it."""
    word = words[length]
    rest = words[length + 1 :]
    if word in lexicon.ADVERBS or (word.endswith("ly") and word not in lexicon.VERBS):
        return _may_end_subject(words, length)
    if word in lexicon.VERBS - lexicon.VERBS_THAT_ARE_NOUNS:
        return True
    has_rival = any(earlier in lexicon.VERBS for earlier in words[2:length])
    if not rest:
        return not has_rival and _may_end_subject(words, length)
    # A noun is seldom followed by the start of another noun phrase.
    if rest[0] not in (*lexicon.DETERMINERS, *lexicon.PRONOUNS, *lexicon.OBJECT_STARTS):
        return False
    if word in lexicon.VERBS:
        return True
    is_verb_form = word not in ("of", *lexicon.PREPOSITIONS) and not _PARTICIPLE.fullmatch(word)
    return is_verb_form and not has_rival and _may_end_subject(words, length)


def _ends_before_complement(words: Sequence[str], length: int) -> bool:
    """Whether what is said of the subject surely comes next, and not more of the subject."""
    last = words[length - 1]
    word = words[length]
    rest = words[length + 1 :]
    if word in (*lexicon.DETERMINERS, *lexicon.ADVERBS, "been", "being"):
        return _may_end_subject(words, length)
    if not rest:
        # "Is this good news?" says nothing of "this good".
        follows_demonstrative = length == 2 and words[0] in lexicon.DEMONSTRATIVES
        is_sure = _describes(word) or (_is_noun(last) and not _is_noun(word))
        return _may_end_subject(words, length) and (is_sure or not follows_demonstrative)
    if word in lexicon.PREPOSITIONS:
        # In "Is the door to the garage open?", the phrase belongs to the subject.
        is_one_noun = len([each for each in rest if each not in lexicon.DETERMINERS]) == 1
        ends_in_predicate = _describes(rest[-1]) or rest[-1] in lexicon.PREPOSITIONS
        is_sure = length == 1 or is_one_noun or (word == "about" and not ends_in_predicate)
        return is_sure and _may_end_subject(words, length)
    # "Is this written by a child?", but not "Is this written complaint serious?".
    ends_phrase = rest[0] in (
        *lexicon.PREPOSITIONS,
        *lexicon.DETERMINERS,
        "of",
        "or",
        "and",
        "twice",
        "again",
    )
    return _describes(word) and ends_phrase and _may_end_subject(words, length)


def _describes(word: str) -> bool:
    """Whether it is a participle or an adjective."""
    is_known = word in lexicon.IRREGULAR_PARTICIPLES or word in lexicon.ADJECTIVES
    has_the_form = _PARTICIPLE.fullmatch(word) or _ADJECTIVE.fullmatch(word)
    return is_known or (bool(has_the_form) and not _is_noun(word))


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
