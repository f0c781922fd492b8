"""`nli-pairs-v1`: each option is a hypothesis, and each (state, hypothesis) pair a row."""

from collections.abc import Iterable, Sequence

from attrs import frozen

from ollaya.decision.jobs import Job, Reading
from ollaya.decision.questions import Question, as_text, labelled
from ollaya.layouts.base import (
    Encoding,
    OnePass,
    Padding,
    Tokenizer,
    check_template,
    fill,
    refuse,
)
from ollaya.layouts.framing import PairFrame, SpecialTokens
from ollaya.layouts.passes import Row, RowOutput
from ollaya.layouts.state import StateTokens
from ollaya.validation import Fault


@frozen
class Classes:
    entailment: int
    not_entailment: int

    def __attrs_post_init__(self) -> None:
        if self.entailment == self.not_entailment:
            raise Fault("the two classes have the same column")


@frozen
class ChoiceTemplates:
    with_description: str
    without_description: str


@frozen
class Templates:
    choice: ChoiceTemplates
    score: str
    noul_pair: str
    noul_single: str

    def __attrs_post_init__(self) -> None:
        for template in self.choice.with_description, self.choice.without_description:
            check_template(template, "instructions", "label", "description", "option")
        check_template(self.score, "instructions", "level", "description")
        check_template(self.noul_pair, "instructions", "description")
        check_template(self.noul_single, "instructions")

    def hypotheses(self, question: Question) -> Iterable[str]:
        """Lazy, as each may repeat instructions that are far too long."""
        instructions = as_text(question.instructions)
        described = {key: as_text(value) for key, value in question.options.items()}
        if question.type == "noul" and not all(described.values()):
            return [fill(self.noul_single, {"instructions": instructions})]
        return (
            fill(
                self._template(question, description),
                {
                    "instructions": instructions,
                    "label": key,
                    "level": key,
                    "description": description,
                    "option": labelled(key, description),
                },
            )
            for key, description in described.items()
        )

    def _template(self, question: Question, description: str) -> str:
        if question.type == "choice":
            return self.choice.with_description if description else self.choice.without_description
        return self.score if question.type == "score" else self.noul_pair


@frozen
class NliPairs(OnePass):
    outputs = ("scores",)
    reads_special_tokens = False

    max_len: int
    special_tokens: SpecialTokens
    classes: Classes
    templates: Templates
    # Only for a tokenizer that frames a pair otherwise than BERT's does.
    pair: PairFrame | None = None

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad)

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        state = StateTokens.of(job, tokenizer.encode_plain(as_text(job.state)))
        rows = (
            [
                self._row(question, state, tokenizer.encode_plain(hypothesis))
                for hypothesis in self.templates.hypotheses(question)
            ]
            for question in job.questions
        )
        return Encoding(len(state), rows)

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Reading:
        entailment = [scores[self.classes.entailment] for (scores,) in outputs]
        if len(outputs) == 1:
            return Reading([outputs[0][0][self.classes.not_entailment], *entailment])
        return Reading(entailment)

    def _row(self, question: Question, state: StateTokens, hypothesis: list[int]) -> Row:
        frame = self.pair or self.special_tokens.pair_frame
        room = self.max_len - len(frame) - len(hypothesis)
        if room < min(1, len(state)):
            raise refuse(
                question,
                f"an option and its instructions take {len(hypothesis)} tokens, which leaves none "
                f"of the model's {self.max_len} for the state; shorten them",
            )
        kept, truncated = state.fitted(room)
        return frame.row(kept, hypothesis, truncated)
