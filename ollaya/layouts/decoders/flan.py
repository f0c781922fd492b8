"""`flan-labels-v1`: one prompt a question, answered by the first token that T5 would write."""

from collections.abc import Sequence

from attrs import astuple, frozen

from ollaya.core.jobs import Job, Logits
from ollaya.core.questions import Question
from ollaya.layouts.base import (
    Encoding,
    OnePass,
    SmallReader,
    Tokenizer,
    check_option_count,
    check_template,
    fill,
    refuse,
    too_many_options,
)
from ollaya.layouts.passes import Row, RowOutput
from ollaya.layouts.state import StateTokens, as_lines
from ollaya.util.validation import Fault


@frozen
class FlanTemplates:
    """The prompt for each kind of question."""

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
class FlanLabels(SmallReader, OnePass):
    """The layout `flan-labels-v1`. The network's columns are "no", "yes", then the `letters`."""

    outputs = ("label_logits",)
    reads_special_tokens = False

    max_len: int
    eos: int
    letters: list[str]
    templates: FlanTemplates

    @property
    def context_length(self) -> int:
        return self.max_len

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        state = StateTokens.of(job, tokenizer.encode_plain(as_lines(job.state)))
        return Encoding(len(state), ([self._row(job, q, state, tokenizer)] for q in job.questions))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        ((logits,),) = outputs
        return Logits(
            logits[:2] if question.type == "noul" else logits[2 : 2 + len(question.options)]
        )

    def _row(self, job: Job, question: Question, state: StateTokens, tokenizer: Tokenizer) -> Row:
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
        kept, truncated = state.fitted(room)
        return Row([*before, *kept, *after, self.eos], truncated)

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
