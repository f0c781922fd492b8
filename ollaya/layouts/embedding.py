"""`embedding-v1`: a sentence encoder, which turns a state into one vector of length 1."""

from collections.abc import Sequence

from attrs import frozen

from ollaya.decision.jobs import Evaluation, Job
from ollaya.decision.questions import Question
from ollaya.errors import InvalidRequest, Issue
from ollaya.layouts.base import MAIN, Layout, Padding, Tokenizers
from ollaya.layouts.framing import SpecialTokens
from ollaya.layouts.passes import Pass, Steps
from ollaya.layouts.state import StateTokens, as_lines


@frozen(kw_only=True)
class Embedding(Layout):
    outputs = ("embedding",)
    reads_special_tokens = False
    embeds = True

    max_len: int
    special_tokens: SpecialTokens

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad)

    @property
    def capabilities(self) -> list[str]:
        return []

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        if questions:
            message = (
                f"{model} is an encoder and answers nothing until `ollaya teach` gives it heads"
            )
            raise InvalidRequest.of(Issue(("model",), message))

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[Evaluation]:
        self.check_questions(job.model, job.questions)
        state = StateTokens.of(job, tokenizers[MAIN].encode_plain(as_lines(job.state)))
        row = self.special_tokens.row(*state.fitted(self.max_len - 2))
        (embedding,) = (yield Pass(MAIN, [row])).by_row[row]
        return Evaluation([], state_tokens=len(state), embedding=embedding)
