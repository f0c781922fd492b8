"""Finds where a GGUF really answers, by asking it questions that any model should get right.

A model that spends its first token on "Answer" leaves the labels' logits as noise. So each way of
asking is judged by the labels' share of the probability over the whole vocabulary.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ollaya.backends.llama.engine import LlamaEngine
from ollaya.core.jobs import Job
from ollaya.core.questions import Questions
from ollaya.layouts import LAYOUTS
from ollaya.layouts.base import MAIN
from ollaya.layouts.decoders.prompted import Prompted
from ollaya.layouts.passes import Pass, PromptRow
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate


class Case(NamedTuple):
    """A question that any model should get right."""

    state: str
    instructions: str
    # None makes it a noul, whose options are false and true.
    options: list[str] | None
    right: int


class PromptScore(NamedTuple):
    """How well a way of asking works."""

    # The mean probability of the right label, and of all the labels together.
    right: float
    labelled: float


CHOICES = [
    Case("The dog barked all night.", "Which animal is this about?", ["cat", "dog", "fish"], 1),
    Case("She wore a red coat.", "What colour is the coat?", ["green", "blue", "red"], 2),
    Case("We ate pizza for dinner.", "What did they eat?", ["pizza", "soup", "rice"], 0),
    Case("He travelled by train.", "How did he travel?", ["by car", "by train"], 1),
]
NOULS = [
    Case("The dog barked all night.", "Is this about a dog?", None, 1),
    Case("She wore a red coat.", "Is the coat blue?", None, 0),
]


class Prober:
    """Tries ways of asking on one model."""

    def __init__(self, engine: LlamaEngine, vocabulary_size: int) -> None:
        self._engine = engine
        self._everything = range(vocabulary_size)
        # By prompt, which the spellings of the labels share.
        self._shares: dict[tuple[int, ...], Sequence[float]] = {}

    def judge(self, decision: JsonObject, cases: Sequence[Case]) -> PromptScore:
        layout = validate(decision, LAYOUTS[decision["layout"]])
        assert isinstance(layout, Prompted)
        shares = [self._ask(layout, case) for case in cases]
        return PromptScore(
            statistics.fmean(each[case.right] for each, case in zip(shares, cases, strict=True)),
            statistics.fmean(map(sum, shares)),
        )

    def _ask(self, layout: Prompted, case: Case) -> Sequence[float]:
        kind = "choice" if case.options else "noul"
        asked = {"type": kind, "instructions": case.instructions, "criteria": case.options}
        job = Job("", case.state, validate({"q": asked}, Questions))
        ((row,),) = layout.encode(job, self._engine.tokenizer).rows
        assert isinstance(row, PromptRow)
        if (key := tuple(row.ids)) not in self._shares:
            whole = evolve(row, labels=self._everything)
            (logits,) = self._engine.run([Pass(MAIN, [whole])], lambda: None).by_row[whole]
            weights = np.exp(np.array(logits) - max(logits))
            self._shares[key] = (weights / weights.sum()).tolist()
        return layout.read(job.questions[0], [[[self._shares[key][i] for i in row.labels]]]).values
