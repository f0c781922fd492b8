"""`decider-slots-v1` and `decider-vision-v1`: rows that end in `Answer: (`."""

import math
import re
from collections.abc import Sequence
from typing import Any

from attrs import evolve, frozen

from ollaya.core.jobs import Job, Logits
from ollaya.core.questions import Question, as_text, labelled
from ollaya.layouts.base import (
    Encoding,
    OnePass,
    Padding,
    Tokenizer,
    check_option_count,
    refuse,
)
from ollaya.layouts.passes import Row, RowOutput
from ollaya.layouts.state import StateTokens
from ollaya.util.validation import Fault

_LEVEL_NUMBER = re.compile(r"^\s*-?\d+\s*:\s*")


@frozen
class Labels:
    """The options' letters and their tokens. Up to `narrow` options are tokenized as plain text."""

    strings: list[str]
    ids: list[int]
    open_ids: list[int]
    narrow: int = 10


@frozen
class SpecialTokens:
    """The token that pads a batch."""

    pad: int = 0


@frozen
class Contract:
    """What the published graph needs of a row's length."""

    seq_multiple: int = 64


@frozen(kw_only=True)
class DeciderSlots(OnePass):
    """The layout `decider-slots-v1`."""

    outputs = ("label_logits",)

    max_ctx_tokens: int
    max_options: int
    max_levels: int = 10
    isolated_levels: bool
    isolated_row_temperature: float = 1.0
    index_arrays_min_len: int = 8
    neutralize_none: bool = False
    independent_rows: bool = True
    labels: Labels
    special_tokens: SpecialTokens = SpecialTokens()
    contract: Contract = Contract()

    def __attrs_post_init__(self) -> None:
        if self.neutralize_none or not self.independent_rows or self.isolated_row_temperature <= 0:
            raise Fault("it asks for a variant of the decider layout that is not supported")
        needed = max(self.max_options, self.max_levels, self.labels.narrow)
        if min(len(self.labels.strings), len(self.labels.ids)) < needed:
            raise Fault(f"its label table has fewer than {needed} labels")

    @property
    def context_length(self) -> int:
        return self.max_ctx_tokens

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad, multiple=self.contract.seq_multiple)

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        state = StateTokens.of(
            job, tokenizer.encode(f"Context:\n{as_text(self._indexed(job.state))}")
        )
        context, truncated = state.fitted(self.max_ctx_tokens)
        if truncated and state.keeps_end:
            heading = tokenizer.encode("Context:\n")
            context = heading + context[len(heading) :]
        rows = (
            [
                Row(self._ids(context, asked, options, tokenizer), truncated)
                for asked, options in self._prompts(job, question)
            ]
            for question in job.questions
        )
        return Encoding(len(state), rows, shared=context)

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        if question.type != "score" or not self.isolated_levels:
            return Logits(outputs[0][0][: len(question.options)])
        leads = ((logits[1] - logits[0]) / self.isolated_row_temperature for (logits,) in outputs)
        return Logits([min(lead, 0) - math.log1p(math.exp(-abs(lead))) for lead in leads])

    def _indexed(self, value: Any) -> Any:
        """Return the state with long arrays' indexes spelled out, as the model cannot count."""
        if isinstance(value, dict):
            return {key: self._indexed(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        items = [self._indexed(item) for item in value]
        if len(items) < self.index_arrays_min_len:
            return items
        return [
            {"_index": index, **(item if isinstance(item, dict) else {"value": item})}
            for index, item in enumerate(items)
        ]

    def _prompts(self, job: Job, question: Question) -> list[tuple[str, list[str]]]:
        asked, options = as_text(question.instructions), question.options
        if not asked:
            raise refuse(question, f"{job.model} takes no empty instructions", "instructions")
        check_option_count(
            job, question, self.max_levels if question.type == "score" else self.max_options
        )
        if question.type == "noul":
            return [(asked, [labelled("no", options["false"]), labelled("yes", options["true"])])]
        if question.type == "choice":
            return [(asked, [labelled(label, text) for label, text in options.items()])]
        if not self.isolated_levels:
            return [(asked, [f"{level}: {as_text(text)}" for level, text in options.items()])]
        levels = (_LEVEL_NUMBER.sub("", as_text(text)) for text in options.values())
        return [
            (f"{asked}\nProposed answer: {level}\nDoes the proposed answer fit?", ["no", "yes"])
            for level in levels
        ]

    def _ids(
        self, context: list[int], asked: str, options: list[str], tokenizer: Tokenizer
    ) -> list[int]:
        head, tail, labels = f"\n\nQuestion: {asked}\nOptions:", "\nAnswer: (", self.labels
        ids = list(context)
        if len(options) <= labels.narrow:
            lines = (
                f"\n({label}) {text}" for label, text in zip(labels.strings, options, strict=False)
            )
            return ids + tokenizer.encode(head + "".join(lines) + tail)
        ids += tokenizer.encode(head)
        for label_id, text in zip(labels.ids, options, strict=False):
            ids += [*labels.open_ids, label_id, *tokenizer.encode(f") {text}")]
        return ids + tokenizer.encode(tail)


@frozen
class ImageTokens:
    """The tokens that open, close and stand for an image."""

    vision_start: int
    vision_end: int
    image: int


@frozen
class ImageSettings:
    """How the authors' processor resizes and scales an image."""

    patch_size: int
    merge_size: int
    temporal_patch_size: int
    min_pixels: int
    max_pixels: int
    rescale_factor: float
    image_mean: list[float]
    image_std: list[float]
    position_table_side: int


@frozen(kw_only=True)
class DeciderVision(DeciderSlots):
    """The layout `decider-vision-v1`.

    Rows hold no image tokens: their number depends on the image, so the engine adds them.
    """

    outputs = ("letter_logits",)
    max_images = 1

    chunk: int = 64
    tokens: ImageTokens
    image: ImageSettings

    @property
    def padding(self) -> Padding:
        return evolve(super().padding, multiple=self.chunk)

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        # Its rows are tokenized again as a whole, so they need not start with the context's ids.
        return evolve(super().encode(job, tokenizer), shared=())

    def _ids(
        self, context: list[int], asked: str, options: list[str], tokenizer: Tokenizer
    ) -> list[int]:
        # The authors' processor takes text, so tokens may merge where the context ends.
        return tokenizer.encode(tokenizer.decode(super()._ids(context, asked, options, tokenizer)))
