"""Computes each hypothesis's NLI logit margin on the state, and its prior on neutral texts.

A margin is the logit of entailment less that of its opposite. A hypothesis's prior is its margin on
texts that say nothing. It depends on the hypothesis alone, so it is kept for later jobs.
"""

import hashlib
import statistics
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from attrs import field, frozen

from ollaya.core.questions import Question
from ollaya.layouts.base import MAIN, Tokenizer, refuse
from ollaya.layouts.encoders.framing import PairFrame
from ollaya.layouts.passes import Pass, Row, RowOutput, Steps
from ollaya.layouts.state import StateTokens
from ollaya.util.validation import Fault

_TEXTS_THAT_SAY_NOTHING = ("N/A", "", "Something happened.")
# About 2 MB.
_KEPT_PRIORS = 8192
_KEPT_PAIRS = 2048


@frozen
class Classes:
    """The network's columns for entailment and its opposite."""

    entailment: int
    not_entailment: int

    def __attrs_post_init__(self) -> None:
        if self.entailment == self.not_entailment:
            raise Fault("the two classes have the same column")


class Judgement(NamedTuple):
    """What the network says of one hypothesis, on the state and on texts that say nothing."""

    margin: float
    prior: float
    # Entailment less "neutral", in a network that has that class. Else it is the margin.
    support: float
    support_prior: float
    # The network's `middle_mean` on the state, where the layout reads that output.
    middle_mean: Sequence[float] = ()


@frozen
class Judge:
    """Runs hypotheses against a state, and caches their priors."""

    frame: PairFrame
    classes: Classes
    max_len: int
    # By the hash of a hypothesis, the one used longest ago first. Until a prior is known, its rows
    # stand in its place, so that the jobs of a batch share them.
    _priors: OrderedDict[bytes, tuple[float, float] | list[Row]] = field(factory=OrderedDict)
    # Likewise, the margins of pairs that come from questions alone.
    _pairs: OrderedDict[tuple[str, str], float | Row] = field(factory=OrderedDict)

    def judge(
        self, state: StateTokens, hypotheses: Iterable[tuple[Question, str]], tokenizer: Tokenizer
    ) -> Steps[dict[str, Judgement]]:
        """Return the judgement of each hypothesis. Its question is named if it is too long."""
        rows: dict[str, Row] = {}
        ids: dict[str, list[int]] = {}

        def lay_out() -> Iterator[Row]:
            for question, text in hypotheses:
                if text not in rows:
                    ids[text] = tokenizer.encode_plain(text)
                    rows[text] = self._row(question, state, ids[text])
                    yield rows[text]

        by_row = (yield Pass(MAIN, lay_out())).by_row
        scores = {text: self._margins(by_row[row]) for text, row in rows.items()}
        priors = yield from self._find_priors(ids, tokenizer)
        return {
            text: Judgement(
                margin, priors[text][0], support, priors[text][1], *by_row[rows[text]][1:]
            )
            for text, (margin, support) in scores.items()
        }

    def pair_margins(
        self, pairs: Iterable[tuple[str, str]], tokenizer: Tokenizer, *, is_cached: bool
    ) -> Steps[list[float]]:
        """Return each premise's entailment of its hypothesis, over the likeliest other class."""
        found: list[tuple[tuple[str, str], float | Row]] = []

        def lay_out() -> Iterator[Row]:
            for pair in pairs:
                known = self._pairs.get(pair) if is_cached else None
                found.append((pair, self._pair_row(*pair, tokenizer) if known is None else known))
                if isinstance(row := found[-1][1], Row):
                    if is_cached:
                        self._pairs[pair] = row
                    yield row

        by_row = (yield Pass(MAIN, lay_out(), is_cached=is_cached)).by_row
        margins = [
            min(self._margins(by_row[each])) if isinstance(each, Row) else each for _, each in found
        ]
        if is_cached:
            self._pairs.update(zip((pair for pair, _ in found), margins, strict=True))
            while len(self._pairs) > _KEPT_PAIRS:
                self._pairs.popitem(last=False)
        return margins

    def _pair_row(self, premise: str, hypothesis: str, tokenizer: Tokenizer) -> Row:
        room = self.max_len - len(self.frame)
        second = tokenizer.encode_plain(hypothesis)[: room // 2]
        first = tokenizer.encode_plain(premise)
        room -= len(second)
        return self.frame.row(first[:room], second, len(first) > room)

    def _find_priors(
        self, ids: dict[str, list[int]], tokenizer: Tokenizer
    ) -> Steps[dict[str, tuple[float, float]]]:
        keys = {text: hashlib.sha256(text.encode()).digest() for text in ids}
        found = {
            text: self._priors.get(key) or self._blank_rows(ids[text], tokenizer)
            for text, key in keys.items()
        }
        self._keep({keys[text]: prior for text, prior in found.items()})
        missing = [row for prior in found.values() if isinstance(prior, list) for row in prior]
        by_row = (yield Pass(MAIN, missing, is_cached=True)).by_row if missing else {}
        priors = {}
        for text, prior in found.items():
            if isinstance(prior, list):
                margins, supports = zip(*(self._margins(by_row[row]) for row in prior), strict=True)
                priors[text] = statistics.fmean(margins), statistics.fmean(supports)
            else:
                priors[text] = prior
        self._keep({keys[text]: prior for text, prior in priors.items()})
        return priors

    def _keep(self, priors: dict[bytes, tuple[float, float] | list[Row]]) -> None:
        for key, prior in priors.items():
            self._priors[key] = prior
            self._priors.move_to_end(key)
        while len(self._priors) > _KEPT_PRIORS:
            self._priors.popitem(last=False)

    def _blank_rows(self, hypothesis: list[int], tokenizer: Tokenizer) -> list[Row]:
        room = self.max_len - len(self.frame) - len(hypothesis)
        return [
            self.frame.row(tokenizer.encode_plain(text)[:room], hypothesis, truncated=False)
            for text in _TEXTS_THAT_SAY_NOTHING
        ]

    def _margins(self, output: RowOutput) -> tuple[float, float]:
        scores = output[0]
        entailment = self.classes.entailment
        opposite = self.classes.not_entailment
        neutral = next((i for i in range(len(scores)) if i not in (entailment, opposite)), opposite)
        return scores[entailment] - scores[opposite], scores[entailment] - scores[neutral]

    def _row(self, question: Question, state: StateTokens, hypothesis: list[int]) -> Row:
        room = self.max_len - len(self.frame) - len(hypothesis)
        if room < min(1, len(state)):
            raise refuse(
                question,
                f"an option and its instructions take {len(hypothesis)} tokens, which leaves none "
                f"of the model's {self.max_len} for the state; shorten them",
            )
        kept, truncated = state.fitted(room)
        return self.frame.row(kept, hypothesis, truncated)
