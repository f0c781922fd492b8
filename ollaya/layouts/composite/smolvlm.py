"""`smolvlm-labels-v1`: each image is looked at once, and a decoder reads it with each question."""

import string
from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Question
from ollaya.layouts.base import MAIN, Layout, Tokenizer, Tokenizers, check_option_count, refuse
from ollaya.layouts.decoders.plain_prompt import plain_question
from ollaya.layouts.encoders.image_encoder import ImageEncoder
from ollaya.layouts.parts import Part
from ollaya.layouts.passes import Pass, Prefix, Row, Steps, common_start
from ollaya.layouts.state import StateTokens, as_lines

VISION = "vision"
_LETTERS = string.ascii_uppercase


@frozen(kw_only=True)
class SmolVlm(Layout):
    """The layout `smolvlm-labels-v1`. The decoder's columns are " No", " Yes", " A" to " Z"."""

    outputs = ("label_logits",)
    max_images = 4

    max_len: int
    vision: ImageEncoder
    tokens_per_image: int

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def networks(self) -> Mapping[str, Layout]:
        return {MAIN: self, VISION: self.vision}

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        tokenizer = tokenizers[MAIN]
        text = as_lines(job.state).strip()
        space = "" if job.images else " "
        state = StateTokens.of(job, tokenizer.encode_plain(f"{space}{text}") if text else [])
        prompts = list(self._prompts(job, state, tokenizer))
        vision = Part(self.vision, {MAIN: VISION})
        seen = yield from vision.run(lambda _: self.vision.look(job.images), tokenizers)
        shared = common_start([row.ids for row in prompts])
        prefix = Prefix(shared, vectors=seen)
        rows = [Row(row.ids[len(shared) :], row.truncated) for row in prompts]
        by_row = (yield Pass(MAIN, rows, prefix)).by_row
        question_logits = [
            Logits(_labels_of(question, by_row[row][0]))
            for question, row in zip(job.questions, rows, strict=True)
        ]
        return RawResult(question_logits, state_tokens=len(state))

    def _prompts(self, job: Job, state: StateTokens, tokenizer: Tokenizer) -> Iterator[Row]:
        opening = tokenizer.encode("<|im_start|>User:")
        edge = "<fake_token_around_image>"
        for first in range(0, len(job.images) * self.tokens_per_image, self.tokens_per_image):
            opening += tokenizer.encode(f"{edge}<global-img>")
            opening += [~index for index in range(first, first + self.tokens_per_image)]
            opening += tokenizer.encode(edge)
        gap = "" if job.images else " "
        if len(state):
            gap = "\n"
        for question in job.questions:
            check_option_count(job, question, len(_LETTERS))
            prefix = "" if question.type == "noul" else " Answer:"
            asked = tokenizer.encode_plain(gap + plain_question(question, _LETTERS))
            asked += tokenizer.encode(f"<end_of_utterance>\nAssistant:{prefix}")
            room = self.max_len - len(opening) - len(asked)
            if room < min(1, len(state)):
                problem = f"it takes {len(asked):,} tokens, more than {job.model} has room for"
                raise refuse(question, f"{problem}; shorten it")
            kept, truncated = state.fitted(room)
            yield Row([*opening, *kept, *asked], truncated)


def _labels_of(question: Question, logits: Sequence[float]) -> Sequence[float]:
    return logits[:2] if question.type == "noul" else logits[2 : 2 + len(question.options)]
