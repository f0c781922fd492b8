"""`nli-evidence-v1`: each option's logit is a weighted sum of an NLI model's margins."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import Factory, evolve, field, frozen

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.modes import TextMode
from ollaya.core.questions import Question, as_text
from ollaya.layouts.base import MAIN, Padding, PairJudge, Tokenizers, Window
from ollaya.layouts.encoders.entailment.evidence import (
    FIRST_LOOK,
    Case,
    Evidence,
    Judgements,
    weighed,
)
from ollaya.layouts.encoders.entailment.hypotheses import says_nothing
from ollaya.layouts.encoders.entailment.margins import Classes, Judge
from ollaya.layouts.encoders.framing import PairFrame, SpecialTokens
from ollaya.layouts.passes import Steps
from ollaya.layouts.state import StateTokens

# Entailment fades with the length of the text around it, well within the context.
_READ_WELL = 256


class Findings(NamedTuple):
    """The evidence and the logit for each option of each case."""

    cases: Sequence[Case]
    evidence: list[list[Evidence]]
    logits: list[list[float]]
    state_tokens: int
    judgements: Judgements


def judgeable(question: Question) -> list[str]:
    labels = [label for label in question.options if not says_nothing(question, label)]
    return labels or list(question.options)


@frozen(kw_only=True)
class Entailment(PairJudge):
    """The layout `nli-evidence-v1`."""

    reads_special_tokens = False
    text_mode = TextMode.PLAIN

    max_len: int
    special_tokens: SpecialTokens
    classes: Classes
    # Only for a tokenizer that frames a pair otherwise than BERT's does.
    pair: PairFrame | None = None
    # By the kind of question, then by the name of the evidence.
    weights: dict[str, dict[str, float]]
    # For questions about two fields. A model that was stored without them reads no fields.
    relations: dict[str, dict[str, float]] = Factory(dict)
    # Only inside a taught model, which learns from that output of the graph.
    reads_middle_mean: bool = False
    _judge: Judge = field(init=False, eq=False, repr=False)

    @_judge.default
    def _new_judge(self) -> Judge:
        return Judge(self.pair or self.special_tokens.pair_frame, self.classes, self.max_len)

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def outputs(self) -> tuple[str, ...]:
        return ("scores", "middle_mean") if self.reads_middle_mean else ("scores",)

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad)

    @property
    def window(self) -> Window:
        return Window(min(128, self.max_len // 2), min(64, self.max_len // 2), doubt=0.35)

    @property
    def reads_well(self) -> int:
        return min(_READ_WELL, self.max_len // 2)

    @property
    def relation_weights(self) -> Mapping[str, Mapping[str, float]]:
        return self.relations

    def margins(
        self,
        job: Job,
        tokenizers: Tokenizers,
        pairs: Iterable[tuple[str, str]],
        *,
        is_cached: bool = False,
    ) -> Steps[list[float]]:
        return self._judge.pair_margins(pairs, tokenizers[MAIN], is_cached=is_cached)

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        return self.weigh((yield from self.find(job, tokenizers)))

    def find(self, job: Job, tokenizers: Tokenizers, cases: Sequence[Case] = ()) -> Steps[Findings]:
        """Gather the evidence. Without `cases`, every option is judged."""
        cases = cases or [Case(question, judgeable(question), {}) for question in job.questions]
        tokenizer = tokenizers[MAIN]
        text = as_text(job.state)
        state = StateTokens.of(job, tokenizer.encode_plain(text))
        if "speaker_gain" in self.weights.get("noul", ()):
            cases = [case.with_speaker(text) for case in cases]
        cases = [self._at_first_look(case) for case in cases]
        judgements = yield from self._judge.judge(state, _asked(cases, {}), tokenizer)
        evidence = [case.evidence(judgements, text) for case in cases]
        logits = list(map(self._logits, cases, evidence))

        seconds = {}
        detailed = {}
        for index, case in enumerate(cases):
            if second := case.second_look(logits[index]):
                seconds[index] = second
            elif case.subject_only and (more := case.in_more_detail(logits[index])):
                detailed[index] = more
        if again := [*(second.case for second in seconds.values()), *detailed.values()]:
            judgements |= yield from self._judge.judge(state, _asked(again, judgements), tokenizer)
        for index, second in seconds.items():
            own = self._logits(second.case, second.case.evidence(judgements, text))
            logits[index] = second.revised(logits[index], own)
        for index, case in detailed.items():
            cases[index] = case
            evidence[index] = case.evidence(judgements, text)
            logits[index] = self._logits(case, evidence[index])
        return Findings(cases, evidence, logits, len(state), judgements)

    def weigh(self, findings: Findings) -> RawResult:
        question_logits = [
            Logits(logits, middle_mean=self._middle_mean(case, findings))
            for case, logits in zip(findings.cases, findings.logits, strict=True)
        ]
        return RawResult(question_logits, state_tokens=findings.state_tokens)

    def _at_first_look(self, case: Case) -> Case:
        has_weights = case.kind + FIRST_LOOK in self.weights
        return evolve(case, is_first_look=True) if has_weights and not case.is_narrowed else case

    def _middle_mean(self, case: Case, findings: Findings) -> Sequence[float]:
        """Return the mean over the case's rows, or nothing if the network did not run for it."""
        if not self.reads_middle_mean:
            return ()
        import numpy as np

        means = [findings.judgements[text].middle_mean for text in case.hypotheses()]
        return list(np.mean(means, axis=0).tolist()) if means else ()

    def _logits(self, case: Case, by_option: Sequence[Evidence]) -> list[float]:
        weights = self.weights.get(case.weights_name, {})
        return [weighed(evidence, weights) for evidence in by_option]


def _asked(cases: Iterable[Case], known: Judgements) -> Iterator[tuple[Question, str]]:
    """Yield each hypothesis that is not judged yet, with its question."""
    return (
        (case.question, text) for case in cases for text in case.hypotheses() if text not in known
    )
