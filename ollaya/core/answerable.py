"""Recognises states and questions that have no answer."""

import re

from ollaya.core.questions import Question, as_text

# Instructions are searched only this far, which bounds the time that the patterns take.
_SEARCHED_CHARACTERS = 1000

_AUXILIARY = r"(is|are|was|were|does|do|did|has|have|had|can|could|will|would|should)\b"
_OPEN_QUESTION = re.compile(
    r"(?is)\W*(?P<word>which|what|who|whom|whose|where|when|why|how"
    r"|qué|cuál|quién|dónde|cuándo|cómo|cuánt\w+|por qué|quel(le)?s?|où|pourquoi|combien"
    r"|welche[mnrs]?|wer|warum|wann|wie|qual|quem|onde|какой|какая|какие|кто|где|почему|сколько)"
    r"(['’]s)?(\s|\?|$)"
)
# A second clause or sentence may be the one that is asked: "When it came, was it damaged?".
_GOES_ON = re.compile(r"[,:;.?!]\s+\S")
# As in "What the customer wants is a refund" and "When it came was it damaged?".
_STARTS_A_CLAUSE = re.compile(
    rf"(?i)\W*((what|how|why|who) (the|this|an?|they|it|i|we|you) |(when|where) (?!{_AUXILIARY}))"
)


def is_empty(state: object) -> bool:
    """Whether the state has no values but blank strings and nulls."""
    if isinstance(state, dict):
        return all(map(is_empty, state.values()))
    if isinstance(state, list):
        return all(map(is_empty, state))
    return not state.strip() if isinstance(state, str) else state is None


def is_open_question(question: Question) -> bool:
    """Whether it is a noul that neither yes nor no could answer, such as "Which team is it?"."""
    if question.type != "noul" or any(question.options.values()):
        return False
    text = as_text(question.instructions)[:_SEARCHED_CHARACTERS].strip()
    if question.instructions == question.id or not (opening := _OPEN_QUESTION.match(text)):
        return False
    is_acronym = opening["word"].isupper() and not text.isupper()
    if is_acronym or _GOES_ON.search(text) or _STARTS_A_CLAUSE.match(text):
        return False
    return text.endswith("?") or bool(re.search(rf"(?i)\b{_AUXILIARY} (this|it|that)$", text))
