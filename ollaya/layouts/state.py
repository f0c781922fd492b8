"""A state as text and as tokens. This is the one place that cuts it to fit."""

from collections.abc import Iterator
from typing import Self

from attrs import frozen

from ollaya.core.jobs import EmbedJob, Job
from ollaya.core.modes import Overflow
from ollaya.core.questions import Content, as_text
from ollaya.util import limits
from ollaya.util.errors import InputTooLong, Issue


@frozen
class StateTokens:
    """A state's token ids, and which end a cut keeps."""

    ids: list[int]
    keeps_end: bool

    @classmethod
    def of(cls, job: Job | EmbedJob, ids: list[int]) -> Self:
        if len(ids) > limits.STATE_TOKENS:
            raise too_many_tokens("state", "the state has", len(ids), limits.STATE_TOKENS)
        return cls(ids, job.overflow is Overflow.KEEP_END)

    def __len__(self) -> int:
        return len(self.ids)

    def fitted(self, room: int) -> tuple[list[int], bool]:
        """Return at most `room` ids, and whether any were left out."""
        excess = max(0, len(self.ids) - room)
        return self.ids[excess:] if self.keeps_end else self.ids[:room], excess > 0


def too_many_tokens(field: str, subject: str, tokens: int, most: int) -> InputTooLong:
    message = f"{subject} at least {tokens:,} tokens, and the limit is {most:,}"
    return InputTooLong.of(
        Issue((field,), message, "input_too_long", {"max_tokens": most, "tokens": tokens})
    )


def as_lines(content: Content | None) -> str:
    """Return JSON as `key: value` lines, for models that read prose better than braces."""
    if not isinstance(content, dict | list):
        return content or ""
    lines = []
    length = 0
    for line in _lines(content, ""):
        lines.append(line)
        # A key is repeated for each value under it, so the text can be far larger than the JSON.
        if (length := length + len(line)) > limits.TEXT_CHARACTERS:
            break
    return "\n".join(lines)


def in_key_order(content: Content) -> Content:
    """Return the same content, however its objects' keys were ordered."""
    if isinstance(content, dict):
        return {key: in_key_order(content[key]) for key in sorted(content)}
    return list(map(in_key_order, content)) if isinstance(content, list) else content


def _lines(value: Content, key: str) -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _lines(item, f"{key} {name}" if key else name)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, key)
    else:
        text = "null" if value is None else as_text(value)
        yield f"{key}: {text}" if key else text
