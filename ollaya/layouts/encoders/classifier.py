"""`classifier-v1`: a fine-tuned classifier, which knows its labels and reads no question."""

import math
from collections.abc import Sequence

from attrs import frozen

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question, as_text
from ollaya.layouts.base import MAIN, FixedMeaning, Layout, Tokenizers, Window
from ollaya.layouts.encoders.framing import SpecialTokens
from ollaya.layouts.passes import Pass, Steps
from ollaya.layouts.state import StateTokens, as_lines
from ollaya.util.errors import InvalidRequest, Issue


@frozen(kw_only=True)
class Classifier(FixedMeaning, Layout):
    """The layout `classifier-v1`.

    It answers a choice of all its labels, or a noul named after one.
    """

    outputs = ("scores",)
    reads_special_tokens = False

    max_len: int
    special_tokens: SpecialTokens
    labels: list[str]
    # Whether each label holds or not on its own.
    multi_label: bool = False

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def window(self) -> Window:
        return Window(self.max_len - 2, self.max_len // 4)

    @property
    def capabilities(self) -> list[str]:
        return ["noul"] if self.multi_label else ["choice", "noul"]

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        for question in questions:
            if not self._columns(question):
                choice = "" if self.multi_label else "a choice of all of them, or "
                message = (
                    f"{model} knows only the labels {', '.join(self.labels)[:300]}. Leave out "
                    f"questions, or ask {choice}a noul whose id or instructions are a label"
                )
                raise InvalidRequest.of(Issue(("questions", question.id), message))

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        self.check_questions(job.model, job.questions)
        state = StateTokens.of(job, tokenizers[MAIN].encode_plain(as_lines(job.state)))
        row = self.special_tokens.row(*state.fitted(self.max_len - 2))
        (scores,) = (yield Pass(MAIN, [row])).by_row[row]
        return RawResult([self._read(q, scores) for q in job.questions], state_tokens=len(state))

    def _read(self, question: Question, scores: Sequence[float]) -> Logits:
        columns = self._columns(question)
        if question.type == "choice":
            return Logits([scores[column] for column in columns])
        others = [score for column, score in enumerate(scores) if column != columns[0]]
        return Logits([0.0 if self.multi_label else _log_sum(others), scores[columns[0]]])

    def _columns(self, question: Question) -> list[int]:
        """Return the network's column for each option, or none if it cannot answer."""
        indexes = {label.casefold(): index for index, label in enumerate(self.labels)}
        indexes |= {label: index for index, label in enumerate(self.labels)}
        is_noul = question.type == "noul"
        names = [as_text(question.instructions), question.id] if is_noul else question.options
        found = (indexes.get(name, indexes.get(name.strip().casefold())) for name in names)
        columns = [column for column in found if column is not None]
        if is_noul:
            return columns[:1]
        is_whole = len(question.options) == len(set(columns)) == len(self.labels)
        return columns if is_whole and question.type == "choice" and not self.multi_label else []


def _log_sum(logits: Sequence[float]) -> float:
    top = max(logits)
    return top + math.log(sum(math.exp(logit - top) for logit in logits))
