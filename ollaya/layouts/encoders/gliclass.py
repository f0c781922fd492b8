"""`gliclass-uni-v1`: one row a question, which has its labels, its instructions and the state."""

import json
import re
from collections.abc import Sequence

from attrs import frozen

from ollaya.core.jobs import Job, Logits
from ollaya.core.questions import Question, as_text, labelled
from ollaya.layouts.base import Encoding, OnePass, Padding, Tokenizer, too_many_options
from ollaya.layouts.encoders.framing import SpecialTokens
from ollaya.layouts.passes import MarkedRow, Row, RowOutput, common_length
from ollaya.layouts.state import StateTokens

_LABEL = "<<LABEL>>"
_TEXT = "<<SEP>>"
# Users' text may spell a marker, or one of the tokenizer's own special tokens.
_MARKER = re.compile(r"<<(LABEL|SEP|EXAMPLE)>>")
_BRACKETED = re.compile(r"\[(?=(CLS|SEP|PAD|MASK)])")


@frozen(kw_only=True)
class GliClass(OnePass):
    """The layout `gliclass-uni-v1`."""

    outputs = ("logits",)

    max_len: int = 1024
    special_tokens: SpecialTokens = SpecialTokens(cls=1, sep=2, pad=0)  # noqa: RUF009 - it is frozen

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad)

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        text = _inert(as_text(job.state))
        count = len(StateTokens.of(job, tokenizer.encode(text)))
        return Encoding(count, ([self._row(job, q, text, tokenizer)] for q in job.questions))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        ((logits,),) = outputs
        is_lone = len(_labels_and_prompt(question)[0]) == 1
        return Logits([0.0, logits[0]] if is_lone else logits[: len(question.options)])

    def _row(self, job: Job, question: Question, state: str, tokenizer: Tokenizer) -> Row:
        labels, prompt = _labels_and_prompt(question)
        lead = "".join(_LABEL + _inert(label) for label in labels) + _TEXT
        # It was trained with nothing between the prompt and the state, not even a space.
        whole = tokenizer.encode(lead + _inert(_inert(prompt) + state))
        asked = common_length(tokenizer.encode(lead + _inert(prompt)), whole)
        if asked >= self.max_len - 2:
            raise too_many_options(job, question, f"they pass its {self.max_len} tokens; split it")
        rest = StateTokens(whole[asked:], StateTokens.of(job, []).keeps_end)
        kept, truncated = rest.fitted(self.max_len - 2 - asked)
        ids = self.special_tokens.row([*whole[:asked], *kept], truncated).ids
        marker = tokenizer.encode(_LABEL)[-1]
        markers = [index for index, token in enumerate(ids) if token == marker]
        return MarkedRow(ids, truncated, markers=markers, kind=0)


def _labels_and_prompt(question: Question) -> tuple[list[str], str]:
    given = question.instructions
    options = question.options
    prompt = given if isinstance(given, str) else json.dumps(given)
    if question.type == "choice":
        return [labelled(label, description) for label, description in options.items()], prompt
    if question.type == "score":
        return [f"level {level}: {as_text(text)}" for level, text in options.items()], prompt
    against = as_text(options["false"])
    in_favour = as_text(options["true"])
    if against and in_favour:
        return [against, in_favour], prompt
    # The original drops a lone description, which would change the answer without a word.
    side = in_favour or (against and f"Not: {against}")
    return [f"{prompt} {side}" if side else prompt], ""


def _inert(text: str) -> str:
    return _BRACKETED.sub("[ ", _MARKER.sub(" ", text))
