"""`flan-labels-v1`: one prompt a question, answered by the first token that T5 would write."""

from collections.abc import Iterator, Sequence

from attrs import astuple, frozen

from ollaya import limits
from ollaya.decision.jobs import Job, Reading
from ollaya.decision.questions import Content, Question, as_text
from ollaya.layouts.base import (
    Encoding,
    Layout,
    Row,
    RowOutput,
    Tokenizer,
    check_option_count,
    check_template,
    fill,
    refuse,
    too_many_options,
)
from ollaya.validation import Fault


def as_lines(content: Content | None) -> str:
    """JSON as `key: value` lines, because the vocabulary has no braces."""
    if not isinstance(content, dict | list):
        return content or ""
    lines, length = [], 0
    for line in _lines(content, ""):
        lines.append(line)
        # A key is repeated for each value under it, so the text can be far larger than the JSON.
        if (length := length + len(line)) > limits.TEXT_CHARACTERS:
            break
    return "\n".join(lines)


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


@frozen
class Templates:
    choice: str
    score: str
    noul_question: str
    noul_statement: str

    def __attrs_post_init__(self) -> None:
        for template in astuple(self):
            check_template(template, "state", "instructions", "options")
            if template.count("{state}") != 1:
                raise Fault("a template must have {state} once")


@frozen
class FlanLabels(Layout):
    """The network's columns are "no", "yes", then the `letters`."""

    outputs = ("label_logits",)
    reads_special_tokens = False

    max_len: int
    eos: int
    letters: list[str]
    templates: Templates

    @property
    def context_length(self) -> int:
        return self.max_len

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        state = tokenizer.encode_plain(as_lines(job.state))
        return Encoding(len(state), ([self._row(job, q, state, tokenizer)] for q in job.questions))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Reading:
        ((logits,),) = outputs
        return Reading(
            logits[:2] if question.type == "noul" else logits[2 : 2 + len(question.options)]
        )

    def _row(self, job: Job, question: Question, state: list[int], tokenizer: Tokenizer) -> Row:
        check_option_count(job, question, len(self.letters))
        instructions = as_lines(question.instructions)
        values = {"instructions": instructions, "options": "\n".join(self._options(question))}
        before, after = (
            tokenizer.encode_plain(fill(part, values).strip())
            for part in self._template(question, instructions).split("{state}")
        )
        room = self.max_len - len(before) - len(after) - 1
        if room < min(1, len(state)):
            reason = f"leave none of its {self.max_len} tokens for the state; shorten them"
            if len(tokenizer.encode_plain(instructions)) < self.max_len // 2:
                raise too_many_options(job, question, f"they {reason}")
            raise refuse(question, f"for {job.model}, the instructions {reason}", "instructions")
        return Row([*before, *state[:room], *after, self.eos], truncated=len(state) > room)

    def _template(self, question: Question, instructions: str) -> str:
        if question.type != "noul":
            return self.templates.choice if question.type == "choice" else self.templates.score
        return (
            self.templates.noul_question if "?" in instructions else self.templates.noul_statement
        )

    def _options(self, question: Question) -> list[str]:
        described = {key: as_lines(value) for key, value in question.options.items()}
        if question.type == "noul":
            sides = {"yes": described["true"], "no": described["false"]}
            return [f"- {word}: {text}" if text else f"- {word}" for word, text in sides.items()]
        if question.type == "choice":
            described = {key: f"{key}: {text}" if text else key for key, text in described.items()}
        return [f"{a}. {text}" for a, text in zip(self.letters, described.values(), strict=False)]
