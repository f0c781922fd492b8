"""What every layout takes and gives."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Protocol

from attrs import frozen

from ollaya.decision.jobs import Job, Reading
from ollaya.decision.questions import Question
from ollaya.errors import InvalidRequest, Issue, TooManyOptions
from ollaya.validation import Fault

# One row's share of each of the layout's `outputs`.
RowOutput = Sequence[Sequence[float]]

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Tokenizer(Protocol):
    """No method adds special tokens, pads or truncates."""

    def encode(self, text: str) -> list[int]:
        """The text of a special token becomes that token."""

    def encode_plain(self, text: str) -> list[int]:
        """Text stays text, whatever it spells."""

    def decode(self, ids: Sequence[int]) -> str: ...

    @property
    def start(self) -> list[int]:
        """The beginning-of-sequence token, where the vocabulary asks for one."""


@frozen(eq=False)
class Row:
    """Questions that are given the very same row object share one pass through the network."""

    ids: list[int]
    truncated: bool = False
    # Laya: where the options are scored, and the question's type.
    markers: Sequence[int] = ()
    kind: int = 0
    # llama.cpp: the tokens whose logits are read, and how many leading ids hold only the state.
    labels: Sequence[int] = ()
    shared: int = 0


@frozen
class Encoding:
    state_tokens: int
    # Each question's rows. Lazy, so that a request past a limit is refused before it is laid out.
    rows: Iterable[Sequence[Row]]
    # llama.cpp: the prompt up to the last image, which holds no text of the user's.
    image_prompt: str = ""


@frozen
class Padding:
    """What a published graph needs of its batches."""

    token: int = 0
    min_length: int = 8
    multiple: int = 1
    min_markers: int = 1


class Layout(ABC):
    engine: ClassVar[str] = "onnx"
    outputs: ClassVar[tuple[str, ...]] = ()
    max_images: ClassVar[int] = 0
    # False if it calls only `encode_plain`, which a smaller tokenizer can serve.
    reads_special_tokens: ClassVar[bool] = True

    @property
    @abstractmethod
    def context_length(self) -> int: ...

    @property
    def padding(self) -> Padding:
        return Padding()

    @property
    def capabilities(self) -> list[str]:
        return ["choice", "score", "noul"]

    @abstractmethod
    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding: ...

    @abstractmethod
    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Reading: ...


def refuse(question: Question, message: str, *field: str) -> InvalidRequest:
    return InvalidRequest.of(Issue(("questions", question.id, question.type, *field), message))


def too_many_options(job: Job, question: Question, limit: str) -> TooManyOptions:
    count = len(question.options)
    return TooManyOptions.of(
        Issue(
            ("questions", question.id, question.type, "criteria"),
            f"{count} options do not fit {job.model}: {limit}",
            "too_many_options",
            {"options": count, "model": job.model},
        )
    )


def check_option_count(job: Job, question: Question, most: int) -> None:
    if len(question.options) > most:
        raise too_many_options(job, question, f"it takes at most {most}; split the question")


def fill(template: str, values: Mapping[str, str]) -> str:
    """One pass, so that braces in inserted text stay as they are."""
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def check_template(template: str, *known: str) -> None:
    if unknown := set(_PLACEHOLDER.findall(template)) - set(known):
        raise Fault(f"a template names {{{min(unknown)}}}, which its rows do not have")


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(first), len(second)))
