"""Rewords a yes/no question as the `nli-pairs-v1` base of a taught model is asked it.

It guesses where the subject ends, and sometimes gets that wrong. The heads of stored models were
fitted on the answers to these very sentences, so it must not change.
"""

import re

from ollaya.layouts.wording import AUXILIARY

_YES_NO = re.compile(rf"(?is)((?:[^,?]{{1,80}}, )?)({AUXILIARY}) +([^?\s][^?]{{0,500}})\?.*")
_ADVERB = re.compile(r"\w*[^p]ly|also|still|ever|already")
_PRONOUNS = {"i", "you", "he", "she", "it", "we", "they", "there", "someone", "something"}
_PRONOUNS |= {"anyone", "anything", "somebody", "anybody"}
_DETERMINERS = {"the", "this", "that", "these", "those", "a", "an", "any", "my", "our", "their"}
# After "this" or "that", these begin the predicate, so the subject is the pronoun alone.
_PREDICATE_STARTS = {"a", "an", "the", "about", "from", "for", "in", "not", "to", "likely"}
_COMMON_VERBS = {"involve", "mention", "contain", "include", "need", "require", "concern", "ask"}
_COMMON_VERBS |= {"look", "sound", "seem", "have", "describe", "express", "violate", "be"}
# Nouns that end a subject of several words, as in "this text message".
_SUBJECT_ENDS = {"message", "request", "review", "ticket", "email", "e-mail", "post", "comment"}
_SUBJECT_ENDS |= {"text", "report", "command", "article", "question", "address", "account"}


def statement(text: str) -> str:
    """Return a yes/no question as the claim that its answer is yes, and other text as it is."""
    if not (asked := _YES_NO.fullmatch(text.strip())):
        return text
    opening = asked[1]
    verb = asked[2].lower()
    rest = asked[3].split()
    length = _subject_length(rest, before_verb=verb not in ("is", "are", "was", "were"))
    subject = rest[:length]
    predicate = rest[length:]
    main = next((i for i, word in enumerate(predicate) if not _ADVERB.fullmatch(word)), None)
    if verb == "does" and main is not None:
        predicate[main] = _third_person(predicate[main])
    middle = [] if verb in ("do", "does") else [verb]
    said = opening + " ".join([*subject, *middle, *predicate])
    return f"{said[:1].upper()}{said[1:]}."


def _subject_length(rest: list[str], *, before_verb: bool) -> int:
    """Guess how many words the subject has."""
    first, second, *_ = [*(word.lower() for word in rest), "", ""]
    if first in _PRONOUNS or first not in _DETERMINERS or len(rest) < 3:
        return 1
    starts_predicate = second in _PREDICATE_STARTS or (before_verb and second in _COMMON_VERBS)
    if first in ("this", "that") and starts_predicate:
        return 1
    has_third = len(rest) > 3 and (
        second.endswith(("'s", "’s", "ed"))
        or (rest[2].lower() in _SUBJECT_ENDS and not before_verb)
    )
    return 3 if has_third else 2


def _third_person(verb: str) -> str:
    if verb == "have":
        return "has"
    if re.search(r"[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return verb + ("es" if verb.endswith(("s", "sh", "ch", "x", "o")) else "s")
