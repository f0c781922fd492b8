"""Joins an open question and a short answer into one statement."""

import re

from ollaya.layouts.encoders.entailment.english.statements import capitalised, in_statement_order

_LONGEST_ANSWER_WORDS = 3
# "How angry is the writer?" with "high" becomes "The writer is very angry."
_DEGREES = {
    **dict.fromkeys(("none", "not at all", "very low"), "not at all"),
    "low": "not",
    **dict.fromkeys(("slightly", "a little", "a bit", "mild", "mildly"), "slightly"),
    **dict.fromkeys(("somewhat", "some", "medium", "moderate", "moderately"), "somewhat"),
    **dict.fromkeys(("high", "very", "a lot", "highly"), "very"),
    **dict.fromkeys(("very high", "extreme", "extremely", "severe", "critical"), "extremely"),
}
_HOW = re.compile(
    r"(?i)how (?!much|many|often|long|soon|likely)(?P<quality>\w+(?: \w+){0,3}?) "
    r"(?:(?P<be>is|are|was|were) (?P<subject>(?:[\w'’-]+ ){0,3}[\w'’-]+)"
    r"|does (?P<seeming>(?:[\w'’-]+ ){1,4})(?:sound|seem|appear|look|feel))"
)
_WHAT_IS = re.compile(
    r"(?i)(?:what(?:'s| is)|which is|rate|classify|assess|grade) (?P<subject>the .{1,80})"
)
# These make the subject a clause, or put a scale in it, as in "the sender doing" or "from 1 to 5".
_NOT_A_PLAIN_SUBJECT = re.compile(r"(?i)\b(\w+ing|about|for|from|to|on|by|as)\b|[,:;(]")
_WHICH = re.compile(
    r"(?i)(?:which|what)(?: \w+){1,2}? (?P<verb>does|do|did) (?P<clause>(?:the|this) [^,:;]{1,80})"
)


def is_degree(label: str) -> bool:
    """Whether it is a word such as "low" or "a lot"."""
    return label.lower() in _DEGREES


def answered(question: str, answer: str) -> str | None:
    """Return the statement that gives this answer, or None where the question's form is unknown."""
    asked = question.strip().rstrip(".?")
    is_one_sentence = not re.search(r"[.?!]\s", asked)
    if not is_one_sentence or len(answer.split()) > _LONGEST_ANSWER_WORDS or answer.isdecimal():
        return None
    if how := _HOW.fullmatch(asked):
        degree = _DEGREES.get(answer.lower())
        said = f"{degree} {how['quality']}" if degree else answer
        subject = how["subject"] or how["seeming"].strip()
        return capitalised(f"{subject} {how['be'] or 'is'} {said}.")
    if (what := _WHAT_IS.fullmatch(asked)) and not _NOT_A_PLAIN_SUBJECT.search(what["subject"]):
        return capitalised(f"{what['subject']} is {answer}.")
    which = _WHICH.fullmatch(asked)
    if which and (clause := in_statement_order(which["verb"].lower(), which["clause"])):
        return capitalised(f"{clause} {answer}.")
    return None
