"""`decider-slots-v1` and `decider-gguf-v1`: rows that end in `Answer: (`."""

import math
import re
from collections.abc import Sequence
from typing import Any, ClassVar

from attrs import frozen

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
from ollaya.layouts.decoders import prompted
from ollaya.layouts.decoders.prompted import GgufLayout, LlamaSettings
from ollaya.layouts.passes import PromptRow, RowOutput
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

    outputs: ClassVar[tuple[str, ...]] = ("label_logits",)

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
    def label_ids(self) -> list[int]:
        return self.labels.ids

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
                PromptRow(
                    self._ids(context, asked, options, tokenizer),
                    truncated,
                    labels=self.labels.ids[: len(options)],
                )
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
        asked = as_text(question.instructions)
        options = question.options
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
        head = f"\n\nQuestion: {asked}\nOptions:"
        tail = "\nAnswer: ("
        labels = self.labels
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


@frozen(kw_only=True)
class DeciderGguf(DeciderSlots, GgufLayout):
    """The layout `decider-gguf-v1`: the same rows, for llama.cpp."""

    llama: LlamaSettings

    @property
    def label_tables(self) -> list[prompted.Labels]:
        return [prompted.Labels(self.labels.strings, self.labels.ids)]
