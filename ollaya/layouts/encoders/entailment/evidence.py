"""Turns an entailment model's judgements into named evidence for each option of a question.

An option's logit is a weighted sum of its evidence. The weights are part of the model, and are
fitted on many unlike tasks, which also calibrates them.

An option has two wordings, each a row of the network. A model that has weights for a first look
judges one of them, and the other only for a score's levels that are then close.
"""

import math
import re
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve, frozen

from ollaya.core.calibration import softmax
from ollaya.core.questions import Question
from ollaya.layouts.encoders.entailment import hypotheses
from ollaya.layouts.encoders.entailment.hypotheses import Claim
from ollaya.layouts.encoders.entailment.margins import Judgement
from ollaya.layouts.wording import is_catch_all, words

Evidence = dict[str, float]
Judgements = Mapping[str, Judgement]

# How much of its prior is taken from the margin of an option or a description. The stored weights
# call a prior "lean".
_PRIOR_SHARE = 0.5
_SEARCHED_CHARACTERS = 4000
_LEAST_SHARE = 1e-9
# Options whose logits are within this of the best are judged in their other wording too.
_CLOSE = 0.5
# In a narrowed choice: how far an unjudged option's margins are behind the worst judged one's, and
# what a cosine counts if nothing is judged.
_BEHIND = 2.0
_SETTLED_SCALE = 2.0
# After a kind of question, this names the weights of its first look.
FIRST_LOOK = "_first_look"


@frozen
class Case:
    """A question, with the options that the NLI model will score."""

    question: Question
    # Of a choice: the options that are judged, and each option's cosine to the state, if known.
    judged: Sequence[str]
    cosines: Mapping[str, float]
    # Whether `judged` has only the options that are close to the state, with the rest far behind.
    is_narrowed: bool = False
    # Those of them that are judged only as a subject, which then stands for their answer too.
    subject_only: Collection[str] = ()
    # Of a noul: its claim with "the speaker" for a subject that the state never names.
    as_spoken: str | None = None
    # Whether this is the first look, at which each option is judged only as the answer.
    is_first_look: bool = False

    @property
    def kind(self) -> str:
        """Which weights apply. A choice between yes and no is answered as a noul is."""
        return "noul" if hypotheses.yes_no_labels(self.question) else self.question.type

    @property
    def weights_name(self) -> str:
        return self.kind + FIRST_LOOK * self.is_first_look

    def hypotheses(self) -> Iterator[str]:
        if self.kind != "noul":
            for _, subject, answer in () if self._is_settled else self._option_claims():
                yield from (subject, answer)
            return
        for claim in filter(None, self._claims().values()):
            yield from claim.statements
            yield from filter(None, (claim.if_true, claim.if_false, *claim.items))
        yield from filter(None, [self.as_spoken])

    def with_speaker(self, state: str) -> "Case":
        """Return the case that also asks whether a noul's subject is the one who speaks."""
        if self.kind != "noul":
            return self
        claim = self._claims()[self._yes]
        assert claim
        return evolve(self, as_spoken=hypotheses.about_the_speaker(claim, state))

    @property
    def _yes(self) -> str:
        labels = hypotheses.yes_no_labels(self.question)
        return labels.yes if labels else "true"

    def evidence(self, judgements: Judgements, state: str) -> list[Evidence]:
        """Return the evidence for each option, in the question's order."""
        if self.kind == "noul":
            found = {
                label: _for_claim(claim, judgements) if claim else {}
                for label, claim in self._claims().items()
            }
            if self.as_spoken:
                gain = judgements[self.as_spoken].margin - found[self._yes]["margin"]
                found[self._yes]["speaker_gain"] = max(0.0, gain)
            return list(found.values())
        if self._is_settled:
            cosines = (_SETTLED_SCALE * self.cosines[label] for label in self.question.options)
            return _with_option_count_terms([{"cosine": cosine} for cosine in cosines])
        judged = {
            label: _net("subject", judgements[subject]) | _net("answer", judgements[answer])
            for label, subject, answer in self._option_claims()
        }
        if self.kind == "score":
            return [judged.get(level, {}) for level in self.question.options]
        # An option that was not judged counts as much as the worst that was.
        names = next(iter(judged.values()))
        worst = {name: min(each[name] for each in judged.values()) for name in names}
        if self.is_narrowed:
            # With so few judged, even the worst of them may fit well.
            worst |= {name: worst[name] - _BEHIND for name in names if "lean" not in name}
        by_option = [self._for_option(key, judged.get(key, worst)) for key in self.question.options]
        if self.names_several(state):
            # As in "from savings to checking". The text is about both, so the question decides.
            return [
                {f"named_{name}": value for name, value in each.items() if "subject" not in name}
                for each in by_option
            ]
        return _with_option_count_terms(by_option)

    def in_more_detail(self, logits: Sequence[float]) -> "Case | None":
        """Return the case that also judges the answers of options that are close, if any are."""
        by_label = dict(zip(self.question.options, logits, strict=True))
        best = max(by_label[label] for label in self.judged)
        behind = [label for label in self.subject_only if by_label[label] < best - _CLOSE]
        return evolve(self, subject_only=behind) if len(self.judged) - len(behind) > 1 else None

    def second_look(self, logits: Sequence[float]) -> "SecondLook | None":
        """Return the look at a score's levels that the first one left close, if it left several."""
        # A choice gains nothing from it, as its cosines say what its subjects would.
        if not (self.is_first_look and self.kind == "score"):
            return None
        close = [level for level, logit in enumerate(logits) if logit >= max(logits) - _CLOSE]
        case = evolve(self, judged=list(map(str, close)), is_first_look=False)
        return SecondLook(case, close) if len(close) > 1 else None

    @property
    def _is_settled(self) -> bool:
        return self.is_narrowed and len(self.judged) == 1

    def _option_claims(self) -> Iterator[tuple[str, str, str]]:
        """Yield each judged option's label, and its claims as a subject and as the answer."""
        claims = hypotheses.option_claims(self.question, self.judged)
        for label, (subject, answer) in zip(self.judged, claims, strict=True):
            if self.is_first_look:
                yield label, answer, answer
            else:
                yield label, subject, subject if label in self.subject_only else answer

    def names_several(self, state: str) -> bool:
        """Whether the state has the labels of more than one of the judged options in it."""
        text = f" {_plain_words(state[:_SEARCHED_CHARACTERS])} "
        bare = (label for label in self.judged if not self.question.options[label])
        return sum(f" {_plain_words(words(label))} " in text for label in bare) > 1

    def _claims(self) -> dict[str, Claim | None]:
        """Return each option's claim.

        One without a claim has no evidence, and wins if others fail.
        """
        question = self.question
        claims: dict[str, Claim | None] = dict.fromkeys(question.options)
        if not (labels := hypotheses.yes_no_labels(question)):
            return claims | {"true": hypotheses.noul_claim(question)}
        claims[labels.yes] = hypotheses.yes_no_claim(question, labels)
        if len(claims) > 2:
            claims[labels.no] = hypotheses.denial(question, labels)
        return claims

    def _for_option(self, label: str, judged: Evidence) -> Evidence:
        question = self.question
        if label not in self.judged and hypotheses.says_nothing(question, label):
            return {"catch_all": 1.0}
        evidence = judged | ({"cosine": self.cosines[label]} if self.cosines else {})
        return evidence | {"described_catch_all": 1.0} if is_catch_all(label) else evidence


class SecondLook(NamedTuple):
    """The levels that were close at the first look, to be judged in both wordings."""

    case: Case
    places: Sequence[int]

    def revised(self, first: Sequence[float], second: Sequence[float]) -> list[float]:
        """Return the first look's logits, with these levels' share divided as the second says."""
        top = max(first)
        together = math.log(sum(math.exp(first[place] - top) for place in self.places)) + top
        shares = softmax([second[place] for place in self.places])
        logits = list(first)
        for place, share in zip(self.places, shares, strict=True):
            logits[place] = together + math.log(max(share, _LEAST_SHARE))
        return logits


def weighed(evidence: Evidence, weights: Mapping[str, float]) -> float:
    return sum(weights.get(name, 0.0) * value for name, value in evidence.items())


def _with_option_count_terms(by_option: list[Evidence]) -> list[Evidence]:
    # Many options are nearly always subjects, and few are often told apart by the question.
    fewness = 2 / len(by_option)
    return [
        each | {f"{name}_if_few": fewness * value for name, value in each.items()}
        for each in by_option
    ]


def _plain_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def _for_claim(claim: Claim, judgements: Judgements) -> Evidence:
    judged = [judgements[statement] for statement in claim.statements]
    numbers = ((each.margin, each.prior, each.support, each.support_prior) for each in judged)
    margin, prior, support, support_prior = map(statistics.fmean, zip(*numbers, strict=True))
    evidence = {
        "bias": 1.0,
        "margin": margin,
        "lean": prior,
        # Evidence for a claim and evidence against it need not weigh the same.
        "rise": max(0.0, margin - prior),
        "support": support - _PRIOR_SHARE * support_prior,
    }
    if_true, if_false = (
        judgements[side].margin - _PRIOR_SHARE * judgements[side].prior if side else 0.0
        for side in (claim.if_true, claim.if_false)
    )
    if claim.if_true or claim.if_false:
        evidence["sides"] = if_true - if_false
        # Where the sides are described, the instructions often only point at them.
        evidence["support_if_sides"] = evidence["support"]
    if claim.items:
        evidence["has_items"] = 1.0
        evidence["best_item"] = max(judgements[item].support for item in claim.items)
    return evidence


def _net(name: str, judgement: Judgement) -> Evidence:
    return {
        name: judgement.margin - _PRIOR_SHARE * judgement.prior,
        f"{name}_lean": judgement.prior,
        f"{name}_support": judgement.support - _PRIOR_SHARE * judgement.support_prior,
    }
