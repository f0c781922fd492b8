"""What the llama.cpp layouts share: a prompt per question, read at one-token labels."""

from abc import abstractmethod

from attrs import frozen

from ollaya import limits
from ollaya.layouts.base import Layout, Tokenizer
from ollaya.validation import Fault

MEDIA_MARKER = "<__media__>"


@frozen
class Labels:
    strings: list[str]
    ids: list[int]

    def __attrs_post_init__(self) -> None:
        if len(self.strings) != len(self.ids) or len(self.ids) < 2:
            raise Fault("the labels need as many ids as strings, and at least two")


@frozen
class LlamaSettings:
    n_ctx: int
    swa_full: bool = False
    # "cold" is for recurrent models, whose cache cannot be rolled back to a shared prefix.
    plan: str = "prefix"


@frozen(kw_only=True)
class Prompted(Layout):
    engine = "llama"
    max_images = limits.IMAGES

    llama: LlamaSettings
    max_state_tokens: int

    @property
    def context_length(self) -> int:
        return self.llama.n_ctx

    @property
    @abstractmethod
    def label_tables(self) -> list[Labels]: ...

    def matches(self, tokenizer: Tokenizer) -> bool:
        """Whether this decision layer was made for that vocabulary."""
        return all(
            tokenizer.encode_plain(label) == [token]
            for table in self.label_tables
            for label, token in zip(table.strings, table.ids, strict=True)
        )

    def cut(self, state: str, ids: list[int], tokenizer: Tokenizer) -> tuple[str, bool]:
        if len(ids) <= self.max_state_tokens:
            return state, False
        return tokenizer.decode(ids[: self.max_state_tokens]), True


def image_heading(count: int) -> str:
    return "Images (in order):" + f"\n{MEDIA_MARKER}" * count
