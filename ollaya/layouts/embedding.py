"""`embedding-v1`: a sentence encoder, which turns a text into one vector of length 1.

It answers a choice by how similar the state's vector is to each option's.
"""

import hashlib
import math
from array import array
from collections import OrderedDict
from collections.abc import Sequence

from attrs import evolve, field, frozen

from ollaya.decision.jobs import Evaluation, Job, Overflow, Reading
from ollaya.decision.questions import Question, labelled
from ollaya.layouts.base import (
    MAIN,
    Encoder,
    Padding,
    Tokenizer,
    Tokenizers,
    Window,
    common_length,
    refuse,
)
from ollaya.layouts.framing import SpecialTokens
from ollaya.layouts.passes import Pass, Row, Steps
from ollaya.layouts.state import StateTokens, as_lines
from ollaya.layouts.windows import windows
from ollaya.layouts.wording import words

# Cosines lie close together. At this scale an encoder's probabilities are about right uncalibrated.
_LOGITS_PER_COSINE = 15.0
# About 6 MB for 384 dimensions.
_KEPT_OPTIONS = 4096


def option_texts(question: Question) -> list[str]:
    return [labelled(words(label), as_lines(text)) for label, text in question.options.items()]


@frozen(kw_only=True)
class Embedding(Encoder):
    outputs = ("embedding",)
    reads_special_tokens = False

    max_len: int
    special_tokens: SpecialTokens
    # What its authors put before every text, and whether they put the text in lower case.
    prompt: str = ""
    lower_case: bool = False
    # Options' vectors by the hash of their text, the one used longest ago first.
    _kept: OrderedDict[bytes, Sequence[float]] = field(
        init=False, factory=OrderedDict, eq=False, repr=False
    )

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def padding(self) -> Padding:
        return Padding(self.special_tokens.pad)

    @property
    def window(self) -> Window:
        # A window's sentences are counted apart, and can come to a little more together.
        return Window(self.max_len - 2, self.max_len * 3 // 4)

    @property
    def capabilities(self) -> list[str]:
        return ["choice"]

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        for question in questions:
            if question.type != "choice":
                raise refuse(
                    question,
                    f"{model} is an encoder and answers only choices; "
                    "use duo, or give it heads with `ollaya teach`",
                )

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[Evaluation]:
        self.check_questions(job.model, job.questions)
        encoded = yield from self.embed(job, tokenizers[MAIN], MAIN)
        readings = []
        for question in job.questions:
            cosines = yield from self.cosines(encoded.embedding, question, tokenizers[MAIN], MAIN)
            readings.append(Reading([_LOGITS_PER_COSINE * cosine for cosine in cosines]))
        return evolve(encoded, readings=readings, embedding=()) if readings else encoded

    def embed(self, job: Job, tokenizer: Tokenizer, network: str) -> Steps[Evaluation]:
        """An evaluation without readings, which has the state's embedding."""
        row, count = self._row(job, as_lines(job.state), tokenizer)
        (embedding,) = (yield Pass(network, [row])).by_row[row]
        return Evaluation([], state_tokens=count, embedding=embedding)

    def embed_whole(self, job: Job, tokenizers: Tokenizers) -> Steps[tuple[Evaluation, str]]:
        """A long text's embedding is the mean of its windows'."""
        text, tokenizer = as_lines(job.state), tokenizers[MAIN]
        row, count = self._row(job, text, tokenizer)
        rows = [row]
        if job.overflow is Overflow.WINDOWS and row.truncated:
            size = self.window.size - len(self._ids("", tokenizer))
            parts = windows(text, max(size, 1), lambda part: len(tokenizer.encode_plain(part)))
            rows = [self._row(job, part, tokenizer)[0] for part in parts]
        by_row = (yield Pass(MAIN, rows)).by_row
        embedding = by_row[rows[0]][0]
        if rows[1:]:
            weighted = ([len(row.ids) * x for x in by_row[row][0]] for row in rows)
            sums = [sum(column) for column in zip(*weighted, strict=True)]
            length = math.hypot(*sums)
            embedding = [value / length for value in sums]
        elif rows[0].truncated:
            kept = len(text) * (self.max_len - 2) // count
            text = text[-kept:] if job.overflow is Overflow.KEEP_END else text[:kept]
        return Evaluation([], state_tokens=count, embedding=embedding), text

    def cosines(
        self, state: Sequence[float], question: Question, tokenizer: Tokenizer, network: str
    ) -> Steps[list[float]]:
        """Of the state's vector with each option's."""
        import numpy as np

        texts = option_texts(question)
        keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        vectors = {key: self._kept[key] for key in keys if key in self._kept}
        rows = {
            key: self._option_row(question, self._ids(text, tokenizer))
            for key, text in zip(keys, texts, strict=True)
            if key not in vectors
        }
        by_row = (yield Pass(network, rows.values(), is_kept=True)).by_row if rows else {}
        vectors |= {key: array("f", by_row[row][0]) for key, row in rows.items()}
        for key, vector in vectors.items():
            self._kept[key] = vector
            self._kept.move_to_end(key)
        while len(self._kept) > _KEPT_OPTIONS:
            self._kept.popitem(last=False)
        # einsum, as a product through BLAS would wake threads that compete with the network's.
        return list(np.einsum("ow,w->o", np.array([vectors[key] for key in keys]), state).tolist())

    def _ids(self, text: str, tokenizer: Tokenizer) -> list[int]:
        text = self.prompt + text
        return tokenizer.encode_plain(text.lower() if self.lower_case else text)

    def _row(self, job: Job, text: str, tokenizer: Tokenizer) -> tuple[Row, int]:
        """Also gives the text's length in tokens. A cut never takes the prompt."""
        ids = self._ids(text, tokenizer)
        lead = common_length(self._ids("", tokenizer), ids) if self.prompt else 0
        state = StateTokens.of(job, ids[lead:])
        kept, truncated = state.fitted(max(0, self.max_len - 2 - lead))
        return self.special_tokens.row([*ids[:lead], *kept], truncated), len(state)

    def _option_row(self, question: Question, ids: list[int]) -> Row:
        if len(ids) > self.max_len - 2:
            problem = f"an option takes {len(ids)} tokens and the encoder reads {self.max_len - 2}"
            raise refuse(question, f"{problem}; shorten it", "criteria")
        return self.special_tokens.row(ids, truncated=False)
