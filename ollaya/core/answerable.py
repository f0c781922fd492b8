"""Recognises states and questions that have no answer, or none that a small model can give."""

import re

from ollaya.core.questions import Question, as_text

# Instructions are searched only this far, which bounds the time that the patterns take.
_SEARCHED_CHARACTERS = 1000
_LONGEST_RANGE_WORDS = 6

_OPEN_QUESTION = re.compile(
    r"(?is)\W*(which|what|who|whom|whose|where|when|why|how"
    r"|qué|cuál|quién|dónde|cuándo|cómo|cuánt\w+|por qué|quel(le)?s?|où|pourquoi|combien"
    r"|welche[mnrs]?|wer|warum|wann|wie|qual|quem|onde|какой|какая|какие|кто|где|почему|сколько)\b"
)
# As in "When the parcel came, was it damaged?".
_LEADS_INTO_YES_NO = re.compile(
    r"(?i)[,:;.?] *(is|are|was|were|does|do|did|has|have|had|can|could|will|would|should)\b"
)
_STARTS_A_CLAUSE = re.compile(r"(?i)\W*(what|when|where|how|why|who) (the|this|a|an|they|it) ")
_NUMBER = (
    r"(?:[$€£¥]|usd |eur |the year )?-?\d"
    r"|(?:an? )?(?:two|three|four|five|six|seven|eight|nine|ten|twelve|fifteen|twenty|thirty|forty"
    r"|fifty|sixty|ninety|hundred|thousand|million|zero)\b"
    r"|(?:one|an?) (?:hundred|thousand|million|minute|hour|day|week|month|year)\b"
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d"
_COMPARATIVE = (
    r"(?:more|less|fewer|greater|higher|lower|larger|smaller|bigger|older|younger|newer"
    r"|longer|shorter|earlier|later|heavier|cheaper|faster|slower|hotter|colder)(?: \w+)? than"
)
_WITH_A_NUMBER = re.compile(
    rf"(?i)(?:\b(?:{_COMPARATIVE}(?: or equal to)?|over|under|above|below|exceed\w*"
    rf"|at (?:least|most)|up to|between|before|after|since|within(?: the (?:last|past|next))?"
    rf"|equals?(?: to)?|in the (?:last|past|next)) |[<>≤≥]=? ?)(?:{_NUMBER}|{_MONTH})"
    r"|\d\S* (?:\w+ )?or (?:more|less|fewer|higher|lower|above|below|over|older|later|earlier)\b"
)
_QUANTITY = (
    r"(?:amount|total|price|cost|balance|count|number|quantity|age|date|deadline|value|score"
    r"|temperature|weight|size|limit|budget|sum|stock|salary|rate|\w+_at)s?"
)
_OF_TWO_QUANTITIES = re.compile(
    rf"(?i)(?:\b|_){_QUANTITY}`? (?:\w+ ){{0,2}}"
    rf"(?:{_COMPARATIVE}|exceeds?|over|under|above|below|before|after|equals?"
    r"|in the (?:past|future))\b"
)
_RANGE = re.compile(r"\d ?(?:-|–|to) ?[$€£]?\d|\d\+")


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
    if question.instructions == question.id or not _OPEN_QUESTION.match(text):
        return False
    # "What the customer wants is a refund." is a statement.
    is_statement = not text.endswith("?") and (text.endswith(".") or _STARTS_A_CLAUSE.match(text))
    return not is_statement and not _LEADS_INTO_YES_NO.search(text)


def compares_numbers(question: Question) -> bool:
    """Whether the answer turns on which of two numbers or dates is the greater."""
    instructions = as_text(question.instructions)[:_SEARCHED_CHARACTERS]
    options = [
        (as_text(description) or label.replace("_", " "))[:_SEARCHED_CHARACTERS]
        for label, description in question.options.items()
    ]
    if question.type == "noul" or (instructions.endswith("?") and len(options) == 2):
        # After a colon comes a definition, of which a number is only one part.
        claim = instructions.partition(": ")[0]
        if _WITH_A_NUMBER.search(claim) or _OF_TWO_QUANTITIES.search(claim):
            return True
    ranges = [
        option
        for option in options
        if len(option.split()) <= _LONGEST_RANGE_WORDS
        and (_WITH_A_NUMBER.search(option) or _RANGE.search(option))
    ]
    return 2 * len(ranges) > len(options)
