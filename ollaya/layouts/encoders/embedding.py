"""`embedding-v1`: a sentence encoder, which turns a text into one vector of length 1.

It answers a choice by how similar the state's vector is to each option's.
"""

import hashlib
import math
from array import array
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from attrs import Factory, evolve, field, frozen

from ollaya.core.jobs import Embedded, EmbedJob, Job, Logits, RawResult
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.questions import Question, labelled
from ollaya.layouts.base import (
    MAIN,
    Encoder,
    Padding,
    SmallReader,
    Tokenizer,
    Tokenizers,
    Window,
    refuse,
)
from ollaya.layouts.encoders.framing import SpecialTokens
from ollaya.layouts.passages import windows
from ollaya.layouts.passes import Pass, Row, RowOutput, Steps, common_length
from ollaya.layouts.state import StateTokens, as_lines
from ollaya.layouts.wording import words

# Cosines lie close together. At this scale an encoder's probabilities are about right uncalibrated.
_LOGITS_PER_COSINE = 15.0
# About 6 MB for 384 dimensions.
_KEPT_OPTIONS = 4096
_KEPT_PASSAGES = 512
_TEXTS_AT_ONCE = 256
# In characters.
_LONGEST_SHORT_TEXT = 1000
# Of instructions that rank passages, the start says enough, and fits any encoder.
_SUBJECT_CHARACTERS = 120


# By the hash of their text, the one used longest ago first.
_KeptVectors = OrderedDict[bytes, Sequence[float]]


class Tokenized(NamedTuple):
    """A state as the encoder's row."""

    text: str
    row: Row
    # Of the whole text, before any cut.
    tokens: int

    @property
    def is_short(self) -> bool:
        """Whether it has a token mean: it has some tokens, and they all fit."""
        return len(self.text) <= _LONGEST_SHORT_TEXT and self.tokens > 0 and not self.row.truncated


def option_texts(question: Question) -> list[str]:
    return [labelled(words(label), as_lines(text)) for label, text in question.options.items()]


def _subjects(question: Question) -> list[str]:
    """Return the texts that say what a question is about."""
    options = list(map(as_lines, question.options.values()))
    if question.type == "choice":
        options = option_texts(question)
    texts = [as_lines(question.instructions), *filter(None, options)]
    return [text[:_SUBJECT_CHARACTERS] for text in texts]


def _products(
    vectors: Sequence[Sequence[float]], others: Sequence[Sequence[float]]
) -> list[list[float]]:
    import numpy as np

    # einsum, as a product through BLAS would wake threads that compete with the network's.
    return list(np.einsum("aw,bw->ab", np.array(vectors), np.array(others)).tolist())


@frozen(kw_only=True)
class Embedding(SmallReader, Encoder):
    """The layout `embedding-v1`."""

    outputs = ("embedding",)
    reads_special_tokens = False
    text_mode = TextMode.PLAIN

    max_len: int
    special_tokens: SpecialTokens
    # What its authors put before every text, and whether they put the text in lower case.
    prompt: str = ""
    lower_case: bool = False
    # A text that starts with one of these gets no other prompt.
    users_prompts: list[str] = Factory(list)
    # How many of the network's dimensions are kept, if not all.
    dimensions: int | None = None
    _options: _KeptVectors = field(init=False, factory=OrderedDict, eq=False, repr=False)
    # Of the passages and records of states, which often come again with the next request.
    _passages: _KeptVectors = field(init=False, factory=OrderedDict, eq=False, repr=False)

    @property
    def context_length(self) -> int:
        return self.max_len

    @property
    def reads_fields(self) -> bool:
        return True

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

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        self.check_questions(job.model, job.questions)
        state = yield from self.embed(job.embed_job(), tokenizers)
        question_logits = []
        for question in job.questions:
            cosines = yield from self.cosines(state.vector, question, tokenizers)
            question_logits.append(Logits([_LOGITS_PER_COSINE * cosine for cosine in cosines]))
        return RawResult(question_logits, state_tokens=state.state_tokens)

    def embed(self, job: EmbedJob, tokenizers: Tokenizers) -> Steps[Embedded]:
        """Return the state's vector. That of a long text is the mean of its windows'."""
        tokenized = self.tokenize(job, tokenizers[MAIN])
        if not job.is_lookup:
            return (yield from self.embed_tokenized(job, tokenized, tokenizers))
        if not tokenized.is_short:
            return Embedded(())
        mean = yield from self.token_mean(tokenized.row)
        return Embedded(mean, tokenized.text, tokenized.tokens)

    def tokenize(self, job: EmbedJob, tokenizer: Tokenizer) -> Tokenized:
        text = as_lines(job.state)
        return Tokenized(text, *self._row(job, text, tokenizer))

    def embed_tokenized(
        self, job: EmbedJob, tokenized: Tokenized, tokenizers: Tokenizers
    ) -> Steps[Embedded]:
        text, row, count = tokenized
        tokenizer = tokenizers[MAIN]
        rows = [row]
        if job.overflow in (Overflow.WINDOWS, Overflow.SELECT) and row.truncated:
            size = self.window.size - len(self._ids("", tokenizer))
            parts = windows(text, max(size, 1), lambda part: len(tokenizer.encode_plain(part)))
            rows = [self._row(job, part, tokenizer)[0] for part in parts]
        by_row = (yield Pass(MAIN, rows)).by_row
        embedding = self._vector(by_row[rows[0]])
        if len(rows) > 1:
            weighted = ([len(row.ids) * x for x in self._vector(by_row[row])] for row in rows)
            sums = [sum(column) for column in zip(*weighted, strict=True)]
            length = math.hypot(*sums)
            embedding = [value / length for value in sums]
        elif rows[0].truncated:
            kept = len(text) * (self.max_len - 2) // count
            text = text[-kept:] if job.overflow is Overflow.KEEP_END else text[:kept]
        return Embedded(embedding, text, count)

    def vectors(self, rows: Sequence[Row]) -> Steps[list[Sequence[float]]]:
        by_row = (yield Pass(MAIN, rows)).by_row if rows else {}
        return [self._vector(by_row[row]) for row in rows]

    def token_mean(self, row: Row) -> Steps[Sequence[float]]:
        """Return the mean of the row's vectors in the token table, without its special tokens."""
        inner = Row(row.ids[1:-1])
        return (yield Pass(MAIN, [inner], is_lookup=True)).by_row[inner][0]

    def cosines(
        self, state: Sequence[float], question: Question, tokenizers: Tokenizers
    ) -> Steps[list[float]]:
        """Return the cosine of the state's vector with each option's."""
        vectors = yield from self.cached_vectors(option_texts(question), question, tokenizers)
        return [cosine for (cosine,) in _products(vectors, [state])]

    def cosines_to(
        self, query: str, texts: Sequence[str], job: Job, tokenizers: Tokenizers
    ) -> Steps[list[float]]:
        """Return each text's cosine to the query. Nothing is kept, as both are from a state."""
        whole = evolve(job.embed_job(), state=query, overflow=Overflow.SELECT)
        asked = yield from self.embed(whole, tokenizers)
        rows = [self._row(job, text, tokenizers[MAIN])[0] for text in texts]
        vectors = yield from self.vectors(rows)
        return [cosine for (cosine,) in _products(vectors, [asked.vector])]

    def likeness(
        self, texts: Sequence[str], job: Job, tokenizers: Tokenizers
    ) -> Steps[list[list[float]]]:
        """Return, for each question, each text's best cosine to its instructions or an option."""
        subjects = []
        for question in job.questions:
            own = _subjects(question)
            subjects.append((yield from self.cached_vectors(own, question, tokenizers)))
        found: list[list[float]] = [[] for _ in subjects]
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            group = texts[start : start + _TEXTS_AT_ONCE]
            rows = [self._row(job, text, tokenizers[MAIN])[0] for text in group]
            vectors = yield from self._passage_vectors(rows)
            for cosines, own_vectors in zip(found, subjects, strict=True):
                cosines.extend(map(max, _products(vectors, own_vectors)))
        return found

    def cached_vectors(
        self, texts: Sequence[str], question: Question, tokenizers: Tokenizers
    ) -> Steps[list[Sequence[float]]]:
        """Return the vectors of some of a question's texts, which are kept for later jobs."""
        keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        by_key = dict(zip(keys, texts, strict=True))

        def row_of(key: bytes) -> Row:
            return self._option_row(question, self._ids(by_key[key], tokenizers[MAIN]))

        return self._kept_vectors(keys, row_of, self._options, _KEPT_OPTIONS)

    def forget_states(self) -> None:
        self._passages.clear()

    def _passage_vectors(self, rows: Sequence[Row]) -> Steps[list[Sequence[float]]]:
        keys = [hashlib.sha256(array("i", row.ids)).digest() for row in rows]
        by_key = dict(zip(keys, rows, strict=True))
        return self._kept_vectors(keys, by_key.__getitem__, self._passages, _KEPT_PASSAGES)

    def _kept_vectors(
        self, keys: Sequence[bytes], row_of: Callable[[bytes], Row], kept: _KeptVectors, most: int
    ) -> Steps[list[Sequence[float]]]:
        """Return each key's vector, running the network only for those that are not kept."""
        vectors = {key: kept[key] for key in keys if key in kept}
        rows = {key: row_of(key) for key in keys if key not in vectors}
        by_row = (yield Pass(MAIN, rows.values(), is_cached=True)).by_row if rows else {}
        vectors |= {key: array("f", self._vector(by_row[row])) for key, row in rows.items()}
        for key, vector in vectors.items():
            kept[key] = vector
            kept.move_to_end(key)
        while len(kept) > most:
            kept.popitem(last=False)
        return [vectors[key] for key in keys]

    def _vector(self, output: RowOutput) -> Sequence[float]:
        if not self.dimensions:
            return output[0]
        kept = output[0][: self.dimensions]
        length = math.hypot(*kept) or 1
        return [value / length for value in kept]

    def _ids(self, text: str, tokenizer: Tokenizer) -> list[int]:
        if not text.startswith(tuple(self.users_prompts)):
            text = self.prompt + text
        return tokenizer.encode_plain(text.lower() if self.lower_case else text)

    def _row(self, job: Job | EmbedJob, text: str, tokenizer: Tokenizer) -> tuple[Row, int]:
        """Return the text's row, and its length in tokens. A cut never takes the prompt."""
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
