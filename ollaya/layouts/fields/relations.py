"""Recognises how a question relates two fields, from its wording with X and Y in their places.

The judge says how far the wording implies each of a few descriptions, which carries over to verbs
that were never seen. A fitted multinomial regression weighs those margins with the wording's words.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ollaya.core.calibration import softmax
from ollaya.core.jobs import Job
from ollaya.layouts.base import PairJudge, Tokenizers
from ollaya.layouts.encoders.entailment.evidence import Evidence, weighed
from ollaya.layouts.passes import Steps

FIRST = "\ue000"
SECOND = "\ue001"

_DESCRIPTIONS = (
    "Text A follows from Text B.",
    "Text A proves Text B.",
    "The texts contradict each other.",
    "The texts agree.",
    "One text is relevant to the other's question.",
    "The texts have the same meaning.",
    "Text A is baseless.",
    "The texts are unrelated.",
)
_FIELD = f"[{FIRST}{SECOND}]"
# As in "the claim in X", "the field X" and "the X".
_INTRODUCTION = re.compile(rf"(?i)\b(?:the|this) (?:(?:\w+ ){{1,2}}(?:in|at) |\w+ )?(?={_FIELD})")
_NEGATION = re.compile(
    r"(?i)(?<=can)not\b|n['’]t\b| (?:not|never|no)\b| fail(?:s|ed)? to\b"
    r"|\b(?:is it|it is) (?:false|untrue) that |\b(?P<pronoun>nothing|none)\b"
)
_QUESTION = re.compile(
    rf"(?i)(is|are|does|do|can|was|were|would|should|did|must) ({FIRST}(?: and {SECOND})?) (.*)\?"
)
_STEM_LETTERS = 6
_MARGIN_SCALE = 3


class Relation(NamedTuple):
    """What a question asks of two fields."""

    # A key of `pairs.EVIDENCE`, or "agreement".
    kind: str
    # Whether yes means that the relation does not hold.
    is_negated: bool = False
    # Of support: whether the first field is the source, and the second the claim.
    source_is_first: bool = False
    # The probability that the wording means this.
    certainty: float = 1.0


# By the class that is fitted. The class "none" has no relation.
RELATIONS = {
    "follows": Relation("support"),
    "implies": Relation("support", source_is_first=True),
    "unsupported": Relation("support", is_negated=True),
    "contradicts": Relation("contradiction"),
    "agrees": Relation("agreement"),
    "relevant": Relation("relevance"),
    "irrelevant": Relation("relevance", is_negated=True),
    "same": Relation("sameness"),
    "differs": Relation("sameness", is_negated=True),
}
CLASSES = (*RELATIONS, "none")


def recognise(
    judge: PairJudge, job: Job, tokenizers: Tokenizers, wording: str
) -> Steps[Relation | None]:
    """Return the likeliest relation of a wording that has `FIRST` and then `SECOND`, if any."""
    affirmative, negations = _without_negations(wording)
    evidence = yield from wording_evidence(judge, job, tokenizers, affirmative)
    weights = judge.relation_weights
    shares = softmax([weighed(evidence, weights[name]) for name in CLASSES])
    certainty, name = max(zip(shares, CLASSES, strict=True))
    if not (relation := RELATIONS.get(name)):
        return None
    is_negated = relation.is_negated != bool(negations % 2)
    return relation._replace(is_negated=is_negated, certainty=certainty)


def wording_evidence(
    judge: PairJudge, job: Job, tokenizers: Tokenizers, wording: str
) -> Steps[Evidence]:
    """Return the features of an affirmative wording."""
    wording = _INTRODUCTION.sub("", wording)
    pairs = [(_as_premise(wording), description) for description in _DESCRIPTIONS]
    margins = yield from judge.margins(job, tokenizers, pairs, is_cached=True)
    judged = {f"description {index}": each / _MARGIN_SCALE for index, each in enumerate(margins)}
    return judged | dict.fromkeys(_word_features(wording), 1.0)


def _without_negations(wording: str) -> tuple[str, int]:
    return _NEGATION.subn(lambda found: "something" if found["pronoun"] else "", wording)


def _as_premise(wording: str) -> str:
    if asked := _QUESTION.fullmatch(wording):
        wording = f"{asked[2]} {asked[1].lower()} {asked[3]}."
    return wording.replace(FIRST, "Text A").replace(SECOND, "Text B")


def _word_features(wording: str) -> Sequence[str]:
    """Return its stems and affixes, and the words before each field, which show the direction."""
    words = ["", *re.findall(rf"\w+|,|{_FIELD}", wording.lower())]
    stems = [word[:_STEM_LETTERS] for word in words]
    first = words.index(FIRST)
    second = words.index(SECOND)
    long = [word for word in words if len(word) >= _STEM_LETTERS]
    return [
        "bias",
        *(f"stem {stem}" for stem in stems if stem.isalnum()),
        *(f"prefix {word[:2]}" for word in long),
        *(f"suffix {word[-2:]}" for word in long),
        f"before first {stems[first - 1]}",
        f"before second {stems[second - 1]}",
        *(["comma"] if "," in words[first:second] else []),
    ]
