"""`taught-kernel-v1`: a state is answered by its likeness to the rows that were taught.

The same likeness says when a state is unlike all of them, and so out of scope. With a `base`, that
model's logits for the question count towards it too.
"""

from collections.abc import Mapping
from typing import Any

from attrs import Factory, evolve, field, frozen

from ollaya.core.jobs import Evaluation, Job, Reading
from ollaya.core.questions import Question, Questions
from ollaya.layouts.base import MAIN, Encoder, Layout, Tokenizers
from ollaya.layouts.long_states import decide_whole_state
from ollaya.layouts.passes import Steps, under_prefix
from ollaya.layouts.state import in_key_order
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
    joins_windows = True

    questions: Questions
    encoder: Layout
    base: Layout | None = field(default=None, metadata=wire(_base_layout))
    # How fast similarity falls with the cosine. None while it is being taught, when it has no
    # heads and gives what they are fitted on: the state's embedding and the base's readings.
    sharpness: float | None = None
    # A state with a lower cosine to every landmark is out of scope.
    least_cosine: float = -1.0
    # By question id.
    thresholds: dict[str, float] = Factory(dict)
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
        borrowed = self.base.networks if self.base else {}
        return {MAIN: self.encoder} | {BASE + name: layout for name, layout in borrowed.items()}

    @property
    def capabilities(self) -> list[str]:
        return [*super().capabilities, "abstain"]

    def min_confidence(self, question: Question) -> float | None:
        return self.thresholds.get(self._taught_as(question)[0].id) if self.thresholds else None

    def with_heads(self, data: bytes) -> Layout:
        if self.sharpness is None:
            return self
        from ollaya.layouts.taught.landmarks import unpack

        landmarks, heads = unpack(data, [len(question.options) for question in self.questions])
        ready = evolve(self)
        ready._arrays.extend(
            [landmarks, {q.id: h for q, h in zip(self.questions, heads, strict=True)}]
        )
        return ready

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[Evaluation]:
        self.check_questions(job.model, job.questions)
        taught = [self._taught_as(question)[0] for question in job.questions]
        ordered = evolve(job, state=in_key_order(job.state))
        assert isinstance(self.encoder, Encoder)
        found, read = yield from self.encoder.embed_whole(ordered, tokenizers)
        if self.base and taught:
            own = {n: tokenizers[BASE + n] for n in self.base.networks if BASE + n in tokenizers}
            asked = evolve(ordered, questions=list({q.id: q for q in taught}.values()))
            judged = yield from under_prefix(BASE, decide_whole_state(self.base, asked, own))
            by_id = {q.id: r for q, r in zip(asked.questions, judged.readings, strict=True)}
            found = evolve(found, readings=[by_id[question.id] for question in taught])
        return self._answered(job, taught, read, found) if self._arrays and taught else found

    def _answered(
        self, job: Job, taught: list[Question], text: str, found: Evaluation
    ) -> Evaluation:
        from ollaya.layouts.taught.landmarks import grams

        assert self.sharpness is not None
        landmarks, heads = self._arrays
        cosines = landmarks.cosines(found.embedding)
        similarities = landmarks.similarities(cosines, grams(text), self.sharpness)
        readings = []
        for place, (asked, question) in enumerate(zip(job.questions, taught, strict=True)):
            base = found.readings[place].logits if self.base else ()
            logits = heads[question.id].logits(similarities, base, question.type == "score")
            by_option = dict(zip(question.options, logits, strict=True))
            readings.append(Reading([by_option[option] for option in asked.options]))
        nearest = float(cosines.max())
        return Evaluation(
            readings,
            state_tokens=found.state_tokens,
            in_scope=nearest >= self.least_cosine,
            was_taught=nearest >= _SAME_TEXT,
        )
