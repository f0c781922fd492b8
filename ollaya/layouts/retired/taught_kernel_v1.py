"""`taught-kernel-v1`: as its successor, but a base's logits go into the main heads.

It declines by one cosine for all its questions, and does not flatten such a state's answers.
Stores hold such models, so it is still read.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from attrs import evolve, field, frozen

from ollaya.core.jobs import Logits
from ollaya.core.questions import Question
from ollaya.layouts.base import Layout
from ollaya.layouts.taught.fields import StateAnswers
from ollaya.layouts.taught.kernel import TaughtKernel
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import converter, expect, wire

if TYPE_CHECKING:
    from ollaya.layouts.taught.heads_layer import HeadsLayer

# What is left of the logits of a state that negates its winner's rows.
_NEGATED_SCALE = 0.1


def as_base(decision: JsonObject) -> JsonObject:
    """Return a base's decision layer, with the rewording that the heads were fitted on."""
    if isinstance(judge := decision.get("judge"), dict):
        # The heads learnt from every shortlisted option's logit, so all of those are judged.
        return decision | {"judge": as_base(judge), "reach": None}
    if isinstance(templates := decision.get("templates"), dict) and "noul_single" in templates:
        reworded = str(templates["noul_single"]).replace("{statement}", "{first_wording}")
        return decision | {"templates": templates | {"noul_single": reworded}}
    return decision


def _base_layout(raw: object) -> Layout:
    shape: Any = Layout
    layout: Layout = converter.structure(as_base(expect(dict, raw)), shape)
    return layout


@frozen(kw_only=True)
class TaughtKernelV1(TaughtKernel):
    """The layout `taught-kernel-v1`."""

    base: Layout | None = field(default=None, metadata=wire(_base_layout))
    # A state with a lower cosine to every landmark is out of scope.
    least_cosine: float = -1.0

    @property
    def asked_of_base(self) -> Sequence[Question]:
        return self.questions if self.base else ()

    def _unpacked(self, data: bytes) -> "HeadsLayer":
        from ollaya.layouts.retired.taught_kernel_v1_heads import unpack

        return unpack(data, self.questions, bool(self.quick))

    def _final(self, question: Question, answers: StateAnswers) -> Logits:
        logits = answers.logits[question.id]
        if logits.is_declined:
            return evolve(logits, values=[_NEGATED_SCALE * value for value in logits.values])
        return evolve(logits, is_declined=answers.cosine < self.least_cosine)
