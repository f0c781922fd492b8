"""`cross-encoder-v1`: one score for a pair of texts, such as a query and a passage."""

from collections.abc import Sequence

from attrs import evolve, frozen

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Content, Question
from ollaya.layouts.base import (
    Encoding,
    FixedMeaning,
    Layout,
    OnePass,
    Tokenizer,
    Tokenizers,
    refuse,
)
from ollaya.layouts.encoders.framing import PairFrame, SpecialTokens
from ollaya.layouts.long_states import decide_whole_state
from ollaya.layouts.passes import Row, RowOutput, Steps
from ollaya.layouts.state import StateTokens, as_lines
from ollaya.util.errors import InvalidRequest, Issue

# The instructions of its own question, which is about a state that holds both texts.
OWN_INSTRUCTIONS = "The second text of the state matches the first."
_FIRST_KEYS = ("query", "question")


@frozen(kw_only=True)
class CrossEncoder(FixedMeaning, Layout):
    """The layout `cross-encoder-v1`.

    Its own question is about a state that holds both texts. For any other noul, the instructions
    are the first text and the state is the second.
    """

    outputs = ("scores",)
    reads_special_tokens = False
    joins_windows = True

    max_len: int
    special_tokens: SpecialTokens
    pair: PairFrame | None = None
    # What its authors put before the first text.
    prompt: str = ""

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def capabilities(self) -> list[str]:
        return ["noul"]

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        are_own = {question.instructions == OWN_INSTRUCTIONS for question in questions}
        for question in questions:
            if question.type != "noul" or any(question.options.values()):
                raise refuse(question, f"{model} answers only nouls, without criteria")
            if len(are_own) > 1:
                raise refuse(question, f"ask {model} its own question, or queries, but not both")

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        self.check_questions(job.model, job.questions)
        if any(question.instructions == OWN_INSTRUCTIONS for question in job.questions):
            first, second = _two_texts(job)
            questions = [evolve(question, instructions=first) for question in job.questions]
            job = evolve(job, state=second, questions=questions)
        pairs = _Pairs(self.max_len, self.pair or self.special_tokens.pair_frame, self.prompt)
        return decide_whole_state(pairs, job, tokenizers)


@frozen
class _Pairs(OnePass):
    max_len: int
    frame: PairFrame
    prompt: str

    @property
    def context_length(self) -> int:
        return self.max_len

    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding:
        state = StateTokens.of(job, tokenizer.encode_plain(as_lines(job.state)))

        def row(question: Question) -> Row:
            first = tokenizer.encode_plain(self.prompt + as_lines(question.instructions))
            if (room := self.max_len - len(self.frame) - len(first)) < 1:
                raise refuse(
                    question, f"the first text fills all {self.max_len} tokens; shorten it"
                )
            return self.frame.row(first, *state.fitted(room))

        return Encoding(len(state), ([row(question)] for question in job.questions))

    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        return Logits([0.0, outputs[0][0][0]])


def _two_texts(job: Job) -> list[Content]:
    state = job.state
    if isinstance(state, dict):
        state = [state[key] for key in sorted(state, key=lambda k: k.lower() not in _FIRST_KEYS)]
    if isinstance(state, list) and len(state) == 2 and all(isinstance(t, str) for t in state):
        return state
    message = (
        f"{job.model} compares two texts; give both in an array or an object, "
        "or ask a noul whose instructions are the first"
    )
    raise InvalidRequest.of(Issue(("state",), message))
