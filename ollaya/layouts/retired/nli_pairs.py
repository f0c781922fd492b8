"""`nli-pairs-v1`: each option is a hypothesis, and each (state, hypothesis) pair a row."""

from collections.abc import Iterator, Sequence

from attrs import astuple, frozen

from ollaya.core.jobs import Job, Logits
from ollaya.core.questions import Question, as_text, labelled
from ollaya.layouts.base import (
    Encoding,
    OnePass,
    Padding,
    SmallReader,
    Tokenizer,
    Window,
    check_template,
    fill,
    refuse,
)
from ollaya.layouts.encoders.entailment.english.statements import statement
from ollaya.layouts.encoders.entailment.margins import Classes
from ollaya.layouts.encoders.framing import PairFrame, SpecialTokens
from ollaya.layouts.passes import Row, RowOutput
from ollaya.layouts.retired import first_wording
from ollaya.layouts.state import StateTokens
from ollaya.layouts.wording import is_sentence, phrase, words


@frozen
class ChoiceTemplates:
    """The hypothesis for an option of a choice."""

    with_description: str
    without_description: str
    # For a description that is a whole sentence, if that differs.
    with_sentence: str | None = None


@frozen
class PairTemplates:
    """The hypotheses for each type of question. They may name the rewordings of `english`."""

    choice: ChoiceTemplates
    score: str
    noul_pair: str
    noul_single: str

    def __attrs_post_init__(self) -> None:
        described = "instructions", "description", "phrase"
        for template in filter(None, astuple(self.choice)):
            check_template(template, *described, "label", "words", "option")
        check_template(self.score, *described, "level")
        check_template(self.noul_pair, *described)
        check_template(self.noul_single, "instructions", "statement", "first_wording")

    def hypotheses(self, question: Question) -> Iterator[str]:
        """Yield the question's hypotheses.

        Lazy, as each may repeat instructions that are too long.
        """
        instructions = as_text(question.instructions)
        reworded = {}
        if question.type == "noul":
            reworded["statement"] = statement(instructions) or instructions
            reworded["first_wording"] = first_wording.statement(instructions)
        for key in _judged_options(question):
            description = as_text(question.options[key])
            values = {
                "instructions": instructions,
                "label": key,
                "level": key,
                "words": words(key),
                "description": description,
                "phrase": phrase(description),
                "option": labelled(key, description),
            }
            yield fill(self._template(question, description), values | reworded)

    def _template(self, question: Question, description: str) -> str:
        if question.type == "noul":
            return self.noul_pair if description else self.noul_single
        if question.type == "score":
            return self.score
        if self.choice.with_sentence and is_sentence(description):
            return self.choice.with_sentence
        return self.choice.with_description if description else self.choice.without_description


def _judged_options(question: Question) -> list[str]:
    """Return the options that get a hypothesis.

    A noul's instructions stand for "true" where that has no description.
    """
    if question.type != "noul":
        return list(question.options)
    if not as_text(question.options["false"]):
        return ["true"]
    says_what_is_true = as_text(question.options["true"]) or question.instructions != question.id
    return ["false", "true"] if says_what_is_true else ["false"]


@frozen
class NliPairs(SmallReader, OnePass):
    """The layout `nli-pairs-v1`."""

    outputs = ("scores",)
    reads_special_tokens = False

    max_len: int
    special_tokens: SpecialTokens
    classes: Classes
    templates: PairTemplates
    # Only for a tokenizer that frames a pair otherwise than BERT's does.
    pair: PairFrame | None = None
    # Whether an option's logit is entailment less the other class, rather than entailment alone.
    uses_margin: bool = False
    # Added to a lone statement's logit. Strict entailment makes a model slow to agree.
    statement_bias: float = 0.0

    @property
    def window(self) -> Window:
        """Short windows, as entailment fades with the length of the text around it."""
        return Window(min(128, self.max_len // 2), min(64, self.max_len // 2), doubt=0.65)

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

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        classes = self.classes
        pairs = [(s[classes.not_entailment], s[classes.entailment]) for (s,) in outputs]
        if question.type == "noul" and len(pairs) == 1:
            ((against, entailment),) = pairs
            logits = [against, entailment + self.statement_bias]
            return Logits(logits if _judged_options(question) == ["true"] else logits[::-1])
        if self.uses_margin:
            return Logits([entailment - against for against, entailment in pairs])
        return Logits([entailment for _, entailment in pairs])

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
