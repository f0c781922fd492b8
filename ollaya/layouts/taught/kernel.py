"""`taught-kernel-v1`: a state is answered by its likeness to the rows that were taught.

The same likeness says when a state is unlike all of them, and so out of scope. With a `base`, that
model's logits for the question count towards it too. With a quick way, a second set of heads
answers the clear states from the encoder's token table alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import evolve, field, frozen

from ollaya.core.jobs import Job, RawResult
from ollaya.core.questions import Question, Questions
from ollaya.layouts.base import MAIN, Encoder, Layout, Tokenizer, Tokenizers
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.parts import Part
from ollaya.layouts.passes import Row, Steps
from ollaya.layouts.state import as_lines, in_key_order
from ollaya.layouts.taught.fitted import FittedFields
from ollaya.layouts.taught.questions import TaughtQuestions
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, converter, expect, wire

if TYPE_CHECKING:
    from ollaya.layouts.taught.answering import Heads, Verdict
    from ollaya.layouts.taught.landmarks import Floats

# Before the name of each of the base's networks.
BASE = "base."


def as_base(decision: JsonObject) -> JsonObject:
    """Return a base's decision layer, with the rewording that taught heads are fitted on."""
    if isinstance(judge := decision.get("judge"), dict):
        # The heads learn from every shortlisted option's logit, so all of those are judged.
        return decision | {"judge": as_base(judge), "reach": None}
    if isinstance(templates := decision.get("templates"), dict) and "noul_single" in templates:
        reworded = str(templates["noul_single"]).replace("{statement}", "{first_wording}")
        return decision | {"templates": templates | {"noul_single": reworded}}
    return decision


def _base_layout(raw: object) -> Layout:
    shape: Any = Layout
    layout: Layout = converter.structure(as_base(expect(dict, raw)), shape)
    return layout


class _Matched(NamedTuple):
    """A job's questions."""

    # Each that was taught, with the taught one.
    pairs: list[tuple[Question, Question]]
    # The ids of the others.
    unknown: list[str]


class _ShortState(NamedTuple):
    """A job whose state is one row."""

    # Its index among the jobs.
    job: int
    matched: _Matched
    text: str
    row: Row
    tokens: int


@frozen(kw_only=True)
class TaughtKernel(TaughtQuestions, FittedFields):
    """The layout `taught-kernel-v1`."""

    joins_windows = True

    questions: Questions
    encoder: Layout
    base: Layout | None = field(default=None, metadata=wire(_base_layout))
    # Only a runner loads them, as they need numpy. The list then has one item.
    _heads: list[Any] = field(init=False, factory=list, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.encoder, Encoder):
            raise Fault("its encoder's layout gives no embeddings")

    @property
    def context_length(self) -> int:
        return self.encoder.context_length

    @property
    def networks(self) -> Mapping[str, Layout]:
        return {MAIN: self.encoder} | (self._base.layouts if self._base else {})

    @property
    def _base(self) -> Part[Layout] | None:
        if not self.base:
            return None
        return Part(self.base, {name: BASE + name for name in self.base.networks})

    @property
    def capabilities(self) -> list[str]:
        return [*super().capabilities, "abstain"]

    def min_confidence(self, question: Question) -> float | None:
        return self.thresholds.get(self._taught_as(question)[0].id) if self.thresholds else None

    def with_heads(self, data: bytes) -> Layout:
        from ollaya.layouts.taught.answering import Heads

        ready = evolve(self)
        ready._heads.append(Heads(data, self.questions, self))
        return ready

    def decide_together(
        self, jobs: Sequence[Job], tokenizers: Tokenizers
    ) -> Steps[dict[int, RawResult]]:
        if self.base or not isinstance(self.encoder, Embedding):
            return {}
        heads: Heads = self._heads[0]
        states = list(self._short_states(self.encoder, jobs, tokenizers[MAIN]))
        spelling = heads.spelling([state.text for state in states])
        verdicts: dict[int, Verdict] = {}

        def texts_and_spelling(chosen: list[int]) -> tuple[list[str], list["Floats"]]:
            return [states[i].text for i in chosen], [spelling[i] for i in chosen]

        if self.quick:
            tried = [i for i, state in enumerate(states) if state.tokens <= self.quick.most_tokens]
            means = yield from self.encoder.token_means([states[i].row for i in tried])
            found = heads.quick_verdicts(*texts_and_spelling(tried), means)
            verdicts = {i: verdict for i, verdict in zip(tried, found, strict=True) if verdict}
        sent_on = [i for i in range(len(states)) if i not in verdicts]
        embeddings = yield from self.encoder.vectors([states[i].row for i in sent_on])
        verdicts.update(
            zip(sent_on, heads.verdicts(*texts_and_spelling(sent_on), embeddings), strict=True)
        )
        return {
            state.job: _result(state.matched, verdicts[i], state.tokens, len(state.row.ids))
            for i, state in enumerate(states)
        }

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        self.check_questions(job.model, job.questions)
        matched = self._matched(job.questions)
        ordered = evolve(job, state=in_key_order(job.state))
        assert isinstance(self.encoder, Encoder)
        state = yield from self.encoder.embed(ordered.embed_job(), tokenizers)
        base_logits: dict[str, list[Sequence[float]]] = {}
        if self._base:
            distinct = {taught.id: taught for _, taught in matched.pairs}
            asked = evolve(ordered, questions=list(distinct.values()))
            judged = yield from self._base.decide_whole_state(asked, tokenizers)
            base_logits = {
                key: [r.values] for key, r in zip(distinct, judged.question_logits, strict=True)
            }
        heads: Heads = self._heads[0]
        texts = [state.text]
        (verdict,) = heads.verdicts(texts, heads.spelling(texts), [state.vector], base_logits)
        return _result(matched, verdict, state.state_tokens)

    def _matched(self, questions: Sequence[Question]) -> _Matched:
        found = [(asked, self._taught_as(asked)) for asked in questions]
        return _Matched(
            [(asked, taught[0]) for asked, taught in found if taught],
            [asked.id for asked, taught in found if not taught],
        )

    def _short_states(
        self, encoder: Embedding, jobs: Sequence[Job], tokenizer: Tokenizer
    ) -> Iterator[_ShortState]:
        questions, matched = None, _Matched([], [])
        for index, job in enumerate(jobs):
            if job.questions is not questions:
                questions, matched = job.questions, self._matched(job.questions)
            if not matched.pairs or not set(matched.unknown) <= set(job.may_decline):
                continue
            text = as_lines(in_key_order(job.state))
            if short := encoder.short_row(job, text, tokenizer):
                yield _ShortState(index, matched, text, *short)


def _result(
    matched: _Matched, verdict: "Verdict", state_tokens: int, input_tokens: int = 0
) -> RawResult:
    """Return the asked questions' logits, each in the order of its own options."""
    question_logits = []
    for asked, taught in matched.pairs:
        logits = verdict.logits[taught.id]
        if list(asked.options) != list(taught.options):
            by_option = dict(zip(taught.options, logits.values, strict=True))
            logits = evolve(logits, values=[by_option[option] for option in asked.options])
        question_logits.append(logits)
    return RawResult(
        question_logits,
        input_tokens,
        state_tokens,
        in_scope=verdict.in_scope,
        was_taught=verdict.was_taught,
        declined=matched.unknown or (),
    )
