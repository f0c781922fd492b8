"""`taught-kernel-v1`: a state is answered by its likeness to the rows that were taught.

The same likeness says when a state is unlike all of them, and so out of scope. With a `base`, that
model's logits for the question count towards it too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import Factory, evolve, field, frozen

from ollaya.core.jobs import Embedded, Job, Logits, RawResult
from ollaya.core.questions import Question, Questions
from ollaya.core.winner import winner
from ollaya.layouts.base import MAIN, Encoder, Layout, Tokenizers
from ollaya.layouts.parts import Part
from ollaya.layouts.passes import Steps
from ollaya.layouts.state import in_key_order
from ollaya.layouts.taught import negation
from ollaya.layouts.taught.questions import TaughtQuestions
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, converter, expect, wire

# Before the name of each of the base's networks.
BASE = "base."
# Landmarks are stored in 16 bits, and int8 differs a little from one CPU to another.
_SAME_TEXT = 0.997


def as_base(decision: JsonObject) -> JsonObject:
    """Return a base's decision layer, with the rewording that taught heads are fitted on."""
    if isinstance(judge := decision.get("judge"), dict):
        return decision | {"judge": as_base(judge)}
    if isinstance(templates := decision.get("templates"), dict) and "noul_single" in templates:
        reworded = str(templates["noul_single"]).replace("{statement}", "{first_wording}")
        return decision | {"templates": templates | {"noul_single": reworded}}
    return decision


def _base_layout(raw: object) -> Layout:
    shape: Any = Layout
    layout: Layout = converter.structure(as_base(expect(dict, raw)), shape)
    return layout


@frozen(kw_only=True)
class TaughtKernel(TaughtQuestions):
    """The layout `taught-kernel-v1`."""

    joins_windows = True

    questions: Questions
    encoder: Layout
    base: Layout | None = field(default=None, metadata=wire(_base_layout))
    # How fast similarity falls with the cosine.
    sharpness: float
    # A state with a lower cosine to every landmark is out of scope.
    least_cosine: float = -1.0
    # How many of the landmarks, from the last, had no label.
    unlabelled_landmarks: int = 0
    # By question id.
    thresholds: dict[str, float] = Factory(dict)
    # By question id, then for each option.
    cues: dict[str, list[dict[str, float]]] = Factory(dict)
    # The landmarks, then the heads by question id. Only a runner loads them, as they need numpy.
    _arrays: list[Any] = field(init=False, factory=list, eq=False, repr=False)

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
        from ollaya.layouts.taught.landmarks import unpack

        landmarks, heads = unpack(data, [len(question.options) for question in self.questions])
        ready = evolve(self)
        ready._arrays.extend(
            [landmarks, {q.id: h for q, h in zip(self.questions, heads, strict=True)}]
        )
        return ready

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        self.check_questions(job.model, job.questions)
        taught = [self._taught_as(question)[0] for question in job.questions]
        ordered = evolve(job, state=in_key_order(job.state))
        assert isinstance(self.encoder, Encoder)
        state = yield from self.encoder.embed(ordered.embed_job(), tokenizers)
        base_logits: dict[str, Sequence[float]] = {}
        if self._base:
            distinct = {question.id: question for question in taught}
            asked = evolve(ordered, questions=list(distinct.values()))
            judged = yield from self._base.decide_whole_state(asked, tokenizers)
            base_logits = {
                key: r.values for key, r in zip(distinct, judged.question_logits, strict=True)
            }
        return self._answered(job, taught, state, base_logits)

    def _answered(
        self,
        job: Job,
        taught: list[Question],
        state: Embedded,
        base_logits: Mapping[str, Sequence[float]],
    ) -> RawResult:
        from ollaya.layouts.taught.landmarks import grams

        landmarks, heads = self._arrays
        cosines = landmarks.cosines(state.vector)
        similarities = landmarks.similarities(cosines, grams(state.text), self.sharpness)
        words = negation.polarity(state.text) if self.cues else {}
        question_logits = []
        for asked, question in zip(job.questions, taught, strict=True):
            base = base_logits.get(question.id, ())
            logits = heads[question.id].logits(similarities, base, question.type == "score")
            cues = self.cues.get(question.id)
            is_contradicted = bool(cues and negation.contradicts(words, cues[winner(logits)]))
            scale = negation.DOUBTED_SCALE if is_contradicted else 1
            by_option = dict(zip(question.options, logits, strict=True))
            values = [scale * by_option[option] for option in asked.options]
            question_logits.append(Logits(values, is_contradicted=is_contradicted))
        nearest = float(cosines.max())
        return RawResult(
            question_logits,
            state_tokens=state.state_tokens,
            in_scope=nearest >= self.least_cosine,
            was_taught=bool(
                (cosines[: len(cosines) - self.unlabelled_landmarks] >= _SAME_TEXT).any()
            ),
        )
