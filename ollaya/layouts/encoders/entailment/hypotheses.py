"""The hypotheses that an entailment model judges for a question."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ollaya.core.questions import Question, as_text
from ollaya.layouts.encoders.entailment.english import lexicon
from ollaya.layouts.encoders.entailment.english.answers import answered, is_degree
from ollaya.layouts.encoders.entailment.english.statements import capitalised, statement
from ollaya.layouts.wording import is_catch_all, is_sentence, kept_if_short, phrase, words

_YES = {"yes", "y", "true", "sí", "si", "oui", "ja", "sim", "tak", "evet", "да", "是", "はい"}
_NO = {"no", "n", "false", "non", "nein", "nee", "nej", "não", "nie", "hayır", "нет", "否", "不是"}
_NO |= {"いいえ"}
_FEWEST_ITEMS = 3
_MOST_ITEMS = 10
_LONGEST_DEFINITION = 600
_SENTENCE_BREAK = re.compile(r"(?<=\w\w\w[.?])\s+(?=[A-Z])")
_FOREIGN_QUESTION_WORD = re.compile(
    r"(?i)\b(?:(?:qué|quel(?:le)?s?|welche[mnrs]?|quale|как(?:ой|ая|ое|ую|ого|ом))"
    r" (?!(?:tan|es|est|ist|è)\b)\w+|quién|cuál|wer|wen|wem|quem|qual|кто|где)\b|哪[个种]|谁"
)
_SPEAKING_SUBJECT = re.compile(
    r"(?i)(?:the |(?P<opening>(?:does|did|is|was|has) the ))(?:(?:ai|support) )?"
    rf"(?P<role>{'|'.join(sorted(lexicon.SPEAKERS))})(?= )"
)
_BEFORE_A_LIST = re.compile(r": | — | such as | including ")
_BETWEEN_ITEMS = re.compile(r"[,;(]| or ")
_NEGATION = re.compile(r"(?i)\b(no|not|never|without|exclud\w+|except|unless|free)\b|n['’]t\b")


class Claim(NamedTuple):
    """What is judged for a yes/no question."""

    # The question as a statement. One that goes on after its first sentence is also judged without
    # the rest, which guides the answer but is never itself borne out by a text.
    statements: list[str]
    # The descriptions of its two sides, or "".
    if_true: str
    if_false: str
    # One hypothesis for each item of a list that defines it. A long list is judged badly whole.
    items: list[str]


class OptionClaims(NamedTuple):
    """What is judged for one option of a choice or level of a score."""

    # The option alone, which suits routing by subject.
    subject: str
    # The option as the answer to the instructions, which suits all else.
    answer: str


class YesNo(NamedTuple):
    """The labels of a choice that is a yes/no question."""

    yes: str
    no: str


def noul_claim(question: Question) -> Claim:
    sides = question.options
    return _claim(question, "Yes", as_text(sides["true"]), as_text(sides["false"]))


def yes_no_claim(question: Question, labels: YesNo) -> Claim:
    sides = question.options
    return _claim(question, labels.yes, as_text(sides[labels.yes]), as_text(sides[labels.no]))


def denial(question: Question, labels: YesNo) -> Claim:
    """Return the claim that the text explicitly says no."""
    return Claim([_joined(_instructions(question), labels.no)], "", "", [])


def about_the_speaker(claim: Claim, state: str) -> str | None:
    """Return the claim as one about whoever speaks in the state, if its subject may be that one.

    Nothing in "I cannot help you" tells the judge that this "I" is "the assistant".
    """
    subject = _SPEAKING_SUBJECT.match(claim.statements[-1])
    if not subject or re.search(rf"(?i)\b{subject['role']}s?\b", state):
        return None
    return f"{subject['opening'] or 'The '}speaker{claim.statements[-1][subject.end() :]}"


def yes_no_labels(question: Question) -> YesNo | None:
    """Return a choice's yes and no, if it has those and at most one more, such as "unclear"."""
    if question.type != "choice" or len(question.options) > 3:
        return None
    yes, no = (
        [label for label in question.options if label.strip(" .!").lower() in known]
        for known in (_YES, _NO)
    )
    return YesNo(yes[0], no[0]) if len(yes) == len(no) == 1 else None


def option_claims(question: Question, labels: Sequence[str]) -> Iterator[OptionClaims]:
    """Yield the claims of these options. Lazy, as each repeats instructions of any length."""
    instructions = _instructions(question)
    texts = {key: as_text(text) or words(key) for key, text in question.options.items()}
    # All of a question's options take one form, or the form would decide between them.
    is_reworded = all(
        _answered(instructions, text) and not is_sentence(text) for text in texts.values()
    )
    for label in labels:
        text = texts[label]
        if question.options[label] and is_sentence(text):
            subject = text
        elif question.type == "score":
            subject = f"This is {phrase(text)}."
        else:
            subject = f"This text is about {phrase(text) if question.options[label] else text}."
        answer = _answered(instructions, text) if is_reworded else None
        yield OptionClaims(subject, answer or _joined(instructions, text))


def says_nothing(question: Question, label: str) -> bool:
    """Whether it is an option such as "other", of which there is nothing to judge."""
    description = as_text(question.options[label])
    # Beside "some" and "a lot", "none" is a degree.
    is_graded = is_degree(label) and all(is_degree(words(key)) for key in question.options)
    has_no_content = is_catch_all(label) and is_catch_all(description or label)
    return question.type == "choice" and has_no_content and not is_graded


@kept_if_short
def _answered(instructions: str, answer: str) -> str | None:
    """Return a statement that gives this answer to the question, where one can be made."""
    if said := answered(instructions, phrase(answer)):
        return said
    # In these languages an answer can stand where the question word stood.
    asked = instructions.strip("¿?？ ")
    if len(answer.split()) > 3 or len(asked) > _LONGEST_DEFINITION or asked == instructions:
        return None
    said, count = _FOREIGN_QUESTION_WORD.subn(lambda _: answer, asked, count=1)
    return _ended(capitalised(said)) if count else None


def _claim(question: Question, yes: str, if_true: str, if_false: str) -> Claim:
    text = _instructions(question)
    if question.instructions == question.id and (if_true or if_false):
        # The id is only a name, and the descriptions say what is meant.
        return Claim([if_true or f"It is not true that {phrase(if_false)}."], if_true, if_false, [])
    first_sentence = _SENTENCE_BREAK.split(text, maxsplit=1)[0]
    statements = [
        statement(each) or (_joined(each, yes) if each.endswith(("?", "？")) else each)
        for each in dict.fromkeys([text, first_sentence])
    ]
    return Claim(statements, if_true, if_false, _listed_items(text))


def _instructions(question: Question) -> str:
    text = as_text(question.instructions).strip()
    return words(text) if question.instructions == question.id else text


def _listed_items(text: str) -> list[str]:
    # After a negation, an item may count for the claim or against it.
    if len(text) > _LONGEST_DEFINITION or _NEGATION.search(text):
        return []
    _, *definition = _BEFORE_A_LIST.split(text, maxsplit=1)
    parts = (part.strip(" .?()") for part in _BETWEEN_ITEMS.split("".join(definition)))
    items = [re.sub(r"^(or|and) ", "", part) for part in parts if part]
    if len(items) < _FEWEST_ITEMS:
        return []
    return [f"This text mentions {item}." for item in items[:_MOST_ITEMS]]


def _joined(instructions: str, answer: str) -> str:
    return f"{_ended(instructions)} {_ended(capitalised(answer))}"


def _ended(text: str) -> str:
    text = text.strip()
    return text if text.endswith((".", "?", "!", "。", "？")) else f"{text}."
