"""`overflow: windows`: a long state is read as short overlapping parts that end at sentences.

Each window is put to the layout as a job of its own, so this works for every layout.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence

from attrs import evolve

from ollaya import limits
from ollaya.decision.jobs import Evaluation, Job, Overflow, Reading
from ollaya.decision.questions import Question, as_text
from ollaya.errors import InputTooLong, Issue
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.passes import Row, Steps, side_by_side, watching
from ollaya.layouts.state import StateTokens, as_lines

_SENTENCE_END = re.compile(r"[.!?…؟।][\"'”’)\]]*\s+|[。！？]+|\n\s*")
# The most of a window that the next one repeats.
_OVERLAP = 1 / 3
_WINDOWS_AT_ONCE = 8
# An option's logit is the mean of its best windows'. docs/api.md has the rules that were compared.
_BEST_WINDOWS = {"choice": 2, "score": 1}

Count = Callable[[str], int]


def decide_whole_state(layout: Layout, job: Job, tokenizers: Tokenizers) -> Steps[Evaluation]:
    """The layout's own `decide`, on each window if the job asks for windows and needs them."""

    def count(text: str) -> int:
        counts = (len(StateTokens.of(job, t.encode_plain(text))) for t in tokenizers.values())
        return max(counts, default=0)

    is_split_here = job.overflow is Overflow.WINDOWS and not layout.joins_windows
    tokens = count(as_text(job.state)) if is_split_here else 0
    if tokens <= layout.window.above or not job.questions:
        return (yield from layout.decide(job, tokenizers))
    text = as_lines(job.state)
    if not isinstance(job.state, str):
        # JSON can be far longer as lines, and the limits hold for what is read.
        count(text)
    parts = list(windows(text, layout.window.size, count)) or [""]
    jobs = [evolve(job, state=part) for part in parts]
    first = yield from _first_window(layout, jobs, tokenizers)
    evidence = [_Evidence(question) for question in job.questions]
    _weigh(evidence, [first])
    for start in range(1, len(jobs), _WINDOWS_AT_ONCE):
        group = jobs[start : start + _WINDOWS_AT_ONCE]
        _weigh(evidence, (yield from side_by_side([layout.decide(j, tokenizers) for j in group])))
    doubt = layout.window.doubt * math.log(len(jobs))
    return Evaluation([each.reading(doubt) for each in evidence], state_tokens=tokens)


def windows(text: str, size: int, count: Count) -> Iterator[str]:
    """Every character is in one, and none has more than about `size` tokens."""
    held: list[tuple[str, int]] = []
    for sentence in _sentences(text):
        for piece, tokens in _within(sentence, size, count):
            if held and _tokens(held) + tokens > size:
                yield "".join(words for words, _ in held).strip()
                while _tokens(held) > min(size * _OVERLAP, size - tokens):
                    del held[0]
            held.append((piece, tokens))
    if held:
        yield "".join(words for words, _ in held).strip()


def _tokens(held: Sequence[tuple[str, int]]) -> int:
    return sum(tokens for _, tokens in held)


def _sentences(text: str) -> Iterator[str]:
    start = 0
    for end in _SENTENCE_END.finditer(text):
        yield text[start : end.end()]
        start = end.end()
    yield text[start:]


def _within(sentence: str, size: int, count: Count) -> Iterator[tuple[str, int]]:
    """A sentence too long for a window comes in pieces that are short enough to overlap."""
    tokens = count(sentence)
    if tokens <= size or len(sentence) == 1:
        if sentence.strip():
            yield sentence, max(1, tokens)
        return
    length, start = max(1, int(len(sentence) * size * _OVERLAP * 0.8 / tokens)), 0
    while start < len(sentence):
        stop = sentence.rfind(" ", start, start + length) + 1 or start + length
        yield from _within(sentence[start:stop], size, count)
        start = stop


def _first_window(layout: Layout, jobs: Sequence[Job], tokenizers: Tokenizers) -> Steps[Evaluation]:
    """It shows what all will cost, so that a request past the limit is refused at once."""
    tokens = 0

    def note(row: Row) -> None:
        nonlocal tokens
        if (tokens := tokens + len(row.ids) * len(jobs)) > limits.REQUEST_TOKENS:
            message = (
                f"over the state's {len(jobs):,} windows they make more than "
                f"{limits.REQUEST_TOKENS:,} tokens, which is the limit"
            )
            context = {"max_tokens": limits.REQUEST_TOKENS, "tokens": tokens}
            raise InputTooLong.of(Issue(("questions",), message, "input_too_long", context))

    return watching(layout.decide(jobs[0], tokenizers), note)


class _Evidence:
    """The best of one question's readings so far, so that memory does not grow with length."""

    def __init__(self, question: Question) -> None:
        self._type = question.type
        self._strongest: Reading | None = None
        # For each option, its highest logits.
        self._highest: list[list[float]] = [[] for _ in question.options]

    def add(self, reading: Reading) -> None:
        self._strongest = max(
            self._strongest or reading, reading, key=lambda r: r.logits[-1] - r.logits[0]
        )
        for highest, logit in zip(self._highest, reading.logits, strict=True):
            highest[:] = sorted([*highest, logit])[-_BEST_WINDOWS.get(self._type, 1) :]

    def reading(self, doubt: float) -> Reading:
        assert self._strongest
        if self._type == "noul":
            against, in_favour = self._strongest.logits
            return evolve(self._strongest, logits=[against, in_favour - doubt])
        return evolve(self._strongest, logits=[sum(best) / len(best) for best in self._highest])


def _weigh(evidence: Sequence[_Evidence], evaluations: Sequence[Evaluation]) -> None:
    for evaluation in evaluations:
        for each, reading in zip(evidence, evaluation.readings, strict=True):
            each.add(reading)
