"""What the llama.cpp layouts share: a prompt per question, read at one-token labels."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from attrs import frozen

from ollaya.core.jobs import Job
from ollaya.core.questions import Question
from ollaya.layouts.base import (
    OnePass,
    Tokenizer,
)
from ollaya.layouts.passes import Row, common_length
from ollaya.layouts.state import StateTokens
from ollaya.util import limits
from ollaya.util.errors import InvalidRequest, Issue
from ollaya.util.validation import Fault

MEDIA_MARKER = "<__media__>"


@frozen
class Labels:
    """The labels that a model may write, each of which is one token."""

    strings: list[str]
    ids: list[int]
    # What each label's token has before it: nothing, or a space.
    before: str = ""

    def __attrs_post_init__(self) -> None:
        if len(self.strings) != len(self.ids) or len(self.ids) < 2:
            raise Fault("the labels need as many ids as strings, and at least two")


@frozen
class LlamaSettings:
    """How the llama.cpp context is set up."""

    n_ctx: int
    swa_full: bool = False
    # "cold" is for recurrent models, whose memory is copied as it cannot be rolled back. "whole"
    # is for those whose tokens see later ones, so that a row must be decoded in one batch.
    plan: str = "prefix"


class GgufLayout(OnePass):
    """A layout for a GGUF. Its rows are `PromptRow`s."""

    # What the file must declare as its `decision.type`. Most declare none.
    decision_type: ClassVar[str | None] = None

    llama: LlamaSettings

    @property
    @abstractmethod
    def label_tables(self) -> list[Labels]: ...

    def matches(self, tokenizer: Tokenizer) -> bool:
        """Whether this decision layer was made for that vocabulary."""
        return all(
            tokenizer.encode_plain(table.before + label) == [token]
            for table in self.label_tables
            for label, token in zip(table.strings, table.ids, strict=True)
        )

    def check_rows(self, job: Job, question: Question, rows: Sequence[Row]) -> None:
        if (longest := max(len(row.ids) for row in rows)) >= self.llama.n_ctx:
            message = f"its prompt has {longest:,} tokens and {job.model} holds fewer; shorten it"
            raise InvalidRequest.of(Issue(("questions", question.id), message))


@frozen(kw_only=True)
class Prompted(GgufLayout):
    """A layout for a GGUF that is asked in a chat's turns, and may see images."""

    max_images = limits.IMAGES

    llama: LlamaSettings
    max_state_tokens: int

    @property
    def context_length(self) -> int:
        return self.llama.n_ctx

    def fitted_text(self, text: str, state: StateTokens, tokenizer: Tokenizer) -> tuple[str, bool]:
        """Return the part of the state's text that fits a prompt, and whether any was left out."""
        kept, truncated = state.fitted(self.max_state_tokens)
        return tokenizer.decode(kept) if truncated else text, truncated


def image_heading(count: int) -> str:
    return "Images (in order):" + f"\n{MEDIA_MARKER}" * count


def settled_ids(text: str, tokenizer: Tokenizer) -> list[int]:
    """Return the text's leading ids that stay the same whatever question follows it.

    Where a prompt is split changes its numbers a little, so that may not depend on the questions.
    """
    before_word, before_sign = (tokenizer.encode_plain(text + end) for end in ("What", "\x01"))
    return before_word[: common_length(before_word, before_sign)]
