"""Judges one field against another. A relation's logit is a weighted sum of its evidence."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from attrs import frozen

from ollaya.core.jobs import Job
from ollaya.layouts.base import PairJudge, Tokenizers
from ollaya.layouts.encoders.entailment.evidence import Evidence
from ollaya.layouts.fields.relations import Relation
from ollaya.layouts.passages import CountTokens, passages, windows
from ollaya.layouts.passes import Steps
from ollaya.layouts.wording import phrase

NEEDS_ENCODER = frozenset({"cosine", "excerpt margin"})

# A claim is judged a sentence at a time. Shorter ones than this are joined with the next.
_FEWEST_CLAIM_TOKENS = 8
_SHORT_SOURCE_TOKENS = 96
# A long source's excerpt has a sentence for each of the claim's, and this many more.
_NEAREST = 2


class Pair(NamedTuple):
    """Two fields' texts, in the order in which the question names them."""

    first: str
    second: str


@frozen
class PairScorer:
    """Gathers the evidence about two texts. A text of any length is read whole, in windows."""

    judge: PairJudge
    job: Job
    tokenizers: Tokenizers
    count: CountTokens

    def logit(self, relation: Relation, pair: Pair) -> Steps[float]:
        """Return the log odds of yes. They are nearer to even if the relation is in doubt."""
        if relation.kind == "agreement":
            # What the other neither supports nor contradicts is about even.
            claim_first = Pair(*sorted(pair, key=len))
            support = yield from self._weighed("support", claim_first)
            contradiction = yield from self._weighed("contradiction", pair)
            logit = (support - contradiction) / 2
        else:
            ordered = Pair(pair.second, pair.first) if relation.source_is_first else pair
            logit = yield from self._weighed(relation.kind, ordered)
        lead = relation.certainty * math.tanh(logit / 2)
        tempered = 2 * math.atanh(max(-0.9999, min(lead, 0.9999)))
        return -tempered if relation.is_negated else tempered

    def _weighed(self, kind: str, pair: Pair) -> Steps[float]:
        evidence = yield from EVIDENCE[kind](self, pair)
        weights = self.judge.relation_weights[weights_name(kind, evidence)]
        return sum(weights[name] * value for name, value in evidence.items())

    def support(self, pair: Pair) -> Steps[Evidence]:
        """The first is supported as far as its weakest sentence is, by its best window."""
        claim, source = pair
        sentences = self._sentences(claim)
        margin = min((yield from self._best_margins(source, sentences)))
        # A long source seldom says a claim in so many words, so it has weights of its own.
        if self.count(source) <= _SHORT_SOURCE_TOKENS:
            return {"bias": 1.0, "margin": margin}
        evidence = {"long bias": 1.0, "long margin": margin}
        parts = self._sentences(source)
        found = yield from self.judge.cosines_to(self.job, self.tokenizers, claim, parts)
        if not found:
            return evidence
        # Among much other text, the judge overlooks a detail that is wrong.
        nearest = sorted(range(len(parts)), key=found.__getitem__)[-_NEAREST - len(sentences) :]
        excerpt = " ".join(parts[place] for place in sorted(nearest))
        closely = min((yield from self._best_margins(excerpt, sentences)))
        return evidence | {"excerpt margin": closely}

    def contradiction(self, pair: Pair) -> Steps[Evidence]:
        """Each text is asked whether it implies that a sentence of the other is false."""
        short, long = sorted(pair, key=len)
        sentences = self._sentences(short)
        denied = max((yield from self._best_margins(long, list(map(_denial, sentences)))))
        implied = min((yield from self._best_margins(long, sentences)))
        denies = denied
        if self.count(long) <= self._window_tokens:
            denials = list(map(_denial, self._sentences(long)))
            denies = max((yield from self._best_margins(short, denials)))
        lower, higher = sorted([denied, denies])
        return {"bias": 1.0, "higher": higher, "lower": lower, "implied": implied}

    def relevance(self, pair: Pair) -> Steps[Evidence]:
        """The query is the text that is a question, or else the shorter one."""
        query, passage = sorted(pair, key=lambda text: (not text.endswith("?"), len(text)))
        hypotheses = [f"This text answers the question: {each}" for each in self._sentences(query)]
        margin = max((yield from self._best_margins(passage, hypotheses)))
        parts = list(windows(passage, self._window_tokens // 4, self.count))
        cosines = yield from self.judge.cosines_to(self.job, self.tokenizers, query, parts)
        return {"bias": 1.0, "margin": margin} | ({"cosine": max(cosines)} if cosines else {})

    def sameness(self, pair: Pair) -> Steps[Evidence]:
        """Two texts say the same if each supports the other."""
        forward = yield from self._best_margins(pair.second, self._sentences(pair.first))
        backward = yield from self._best_margins(pair.first, self._sentences(pair.second))
        margins = min(forward), min(backward)
        return {"bias": 1.0, "lower": min(margins), "higher": max(margins)}

    @property
    def _window_tokens(self) -> int:
        return self.judge.context_length * 3 // 4

    def _sentences(self, text: str) -> list[str]:
        most = max(1, self.judge.context_length // 5)
        found = passages(text, _FEWEST_CLAIM_TOKENS, most, self.count)
        return [each.text.strip() for each in found]

    def _best_margins(self, premise: str, hypotheses: Sequence[str]) -> Steps[list[float]]:
        """Return each hypothesis's highest margin over the premise's windows."""
        parts = list(windows(premise, self._window_tokens, self.count))
        pairs = ((part, hypothesis) for hypothesis in hypotheses for part in parts)
        margins = yield from self.judge.margins(self.job, self.tokenizers, pairs)
        return [max(margins[at : at + len(parts)]) for at in range(0, len(margins), len(parts))]


EVIDENCE: dict[str, Callable[[PairScorer, Pair], Steps[Evidence]]] = {
    "support": PairScorer.support,
    "contradiction": PairScorer.contradiction,
    "relevance": PairScorer.relevance,
    "sameness": PairScorer.sameness,
}


def weights_name(kind: str, evidence: Evidence) -> str:
    """Return the key of the weights for this evidence. A model without an encoder has its own."""
    return f"{kind}_with_encoder" if evidence.keys() & NEEDS_ENCODER else kind


def _denial(sentence: str) -> str:
    return f"It is false that {phrase(sentence)}."
