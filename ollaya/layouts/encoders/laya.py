"""`laya-markers-v1`: one row a question, with each option scored at its own mask token."""

from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from ollaya.core.calibration import softmax
from ollaya.core.jobs import Job, Logits
from ollaya.core.questions import QUESTION_TYPES, Question, as_text, labelled
from ollaya.layouts.base import (
    Encoding,
    OnePass,
    Padding,
    Tokenizer,
    too_many_options,
)
from ollaya.layouts.passes import MarkedRow, Row, RowOutput
from ollaya.layouts.state import StateTokens

_OPTION_TOKENS = 48
_RESERVED_FOR_QUESTION = 16
_UNDESCRIBED = {"false": "no, the statement does not hold", "true": "yes, the statement holds"}


@frozen
class SpecialTokens:
    """The tokens that frame a row and mark its options."""

    cls: int
    sep: int
    mask: int
    pad: int
    mask_text: str


def option_texts(question: Question) -> list[str]:
    options = question.options.items()
    if question.type == "choice":
        return [labelled(label, description) for label, description in options]
    if question.type == "score":
        return [f"level {level}: {as_text(description)}" for level, description in options]
    return [
        f"{side}: {as_text(description) or _UNDESCRIBED[side]}" for side, description in options
    ]


@frozen
class LayaMarkers(OnePass):
    """The layout `laya-markers-v1`."""

    outputs = ("logits", "act_logits")

    max_len: int
    head_max_len: int
    special_tokens: SpecialTokens
    min_markers: int = 1

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad, min_markers=self.min_markers)

    @property
    def capabilities(self) -> list[str]:
        return [*super().capabilities, "act"]

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        def tokens(text: str) -> list[int]:
            return tokenizer.encode(text.replace(self.special_tokens.mask_text, " "))

        state = StateTokens.of(job, tokens(as_text(job.state)))
        if isinstance(job.state, list):
            # Its authors take a list for a conversation, whose latest turns matter most.
            state = evolve(state, keeps_end=True)
        return Encoding(len(state), ([self._row(job, q, state, tokens)] for q in job.questions))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        ((logits, act_logits),) = outputs
        return Logits(logits[: len(question.options)], softmax(act_logits)[0])

    def _row(
        self, job: Job, question: Question, state: StateTokens, tokens: Callable[[str], list[int]]
    ) -> Row:
        special = self.special_tokens
        spans = [
            [special.mask, *tokens(f" {text}")[:_OPTION_TOKENS]] for text in option_texts(question)
        ]
        budget = self.head_max_len - _RESERVED_FOR_QUESTION
        if sum(map(len, spans)) > budget:
            spans = [span[: max(4, budget // len(spans))] for span in spans]

        asked = tokens(f"{question.type} question: {as_text(question.instructions)}")
        ids = [special.cls, *asked[: max(8, self.head_max_len - sum(map(len, spans)))], special.sep]
        markers = []
        for span in spans:
            markers.append(len(ids))
            ids += span
        if markers[-1] >= self.max_len:
            raise too_many_options(
                job, question, f"they pass its {self.max_len} tokens; split the question"
            )

        kept, truncated = state.fitted(max(0, self.max_len - len(ids) - 2))
        ids += [special.sep, *kept, special.sep]
        kind = QUESTION_TYPES.index(question.type)
        return MarkedRow(ids[: self.max_len], truncated, markers=markers, kind=kind)
