"""`overflow: select`: each question reads the parts of a long state that bear on it, together.

Parts that are read apart cannot take each other back, as in "I meant to cancel. [...] But I will
stay." So the best parts are joined, in their own order, and judged once.
"""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve

from ollaya.core.jobs import Job, RawResult
from ollaya.core.questions import Content
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.passages import CountTokens, Passage, passages
from ollaya.layouts.passes import Steps, side_by_side
from ollaya.layouts.state import as_lines
from ollaya.layouts.windows import decide_each

# A passage counts at least this share of the one before it, to which its "it" or "but" refers.
_CARRIED_SHARE = 0.7
# One that counts less than this share of the best would only dilute the evidence.
_LEAST_SHARE = 0.5
# An encoder ranks sentences. Shorter ones than this, such as a list's items, are joined.
_FEWEST_TOKENS = 5
# How many passages of the largest size fit into a selection.
_PASSAGES_A_SELECTION = 4


def decide_on_selection(
    layout: Layout, job: Job, tokenizers: Tokenizers, count: CountTokens
) -> Steps[RawResult]:
    """Return each question's answer from its own selection of the state."""
    room = layout.reads_well * 3 // 4
    most = max(1, room // _PASSAGES_A_SELECTION)
    least = _FEWEST_TOKENS if layout.ranks_passages else most
    short, rest = _short_fields(job.state, room, count) if layout.reads_fields else ("", job.state)
    parts = passages(as_lines(rest), least, most, count) or [Passage("", 0)]
    texts = [part.text for part in parts]
    if layout.ranks_passages:
        relevance = yield from layout.relevance(job, tokenizers, texts)
    else:
        relevance = yield from _relevance_by_asking(layout, job, tokenizers, texts)
    room -= count(short) // 2
    selections = [_selection(parts, own, room) for own in relevance]
    jobs = [
        evolve(job, state=f"{short}\n{selection.text}".strip(), questions=[question])
        for question, selection in zip(job.questions, selections, strict=True)
    ]
    results = yield from side_by_side([layout.decide(each, tokenizers) for each in jobs])
    return RawResult(
        [result.question_logits[0] for result in results],
        state_truncated=any(selection.lacks_room for selection in selections),
    )


class _Selection(NamedTuple):
    text: str
    # Whether a part that bears on the question did not fit.
    lacks_room: bool


def _short_fields(state: Content, room: int, count: CountTokens) -> tuple[str, Content]:
    """Return an object's shortest fields as lines, which every question reads, and its others."""
    if not isinstance(state, dict):
        return "", state
    lines = {key: as_lines({key: value}) for key, value in state.items()}
    left = room // 2
    kept = set()
    for key in sorted(lines, key=lambda key: (isinstance(state[key], list), len(lines[key]))):
        if left > 0 and (tokens := count(lines[key])) <= left:
            kept.add(key)
            left -= tokens
    short = "\n".join(text for key, text in lines.items() if key in kept)
    return short, {key: value for key, value in state.items() if key not in kept}


def _selection(parts: Sequence[Passage], relevance: Sequence[float], room: int) -> _Selection:
    """Return the most relevant parts that fit into `room` tokens, in their own order."""
    before = [0.0, *relevance[:-1]]
    worth = [max(own, _CARRIED_SHARE * last) for own, last in zip(relevance, before, strict=True)]
    best = max(worth)
    chosen: dict[str, int] = {}
    lacks_room = False
    # Among equals the later one wins, as it has the last word. So it does among repeats.
    for index in sorted(range(len(parts)), key=lambda i: (worth[i], i), reverse=True):
        if chosen and worth[index] < _LEAST_SHARE * best:
            break
        text, tokens = parts[index]
        if text.strip() not in chosen and (tokens <= room or not chosen):
            chosen[text.strip()] = index
            room -= tokens
        lacks_room |= text.strip() not in chosen
    joined = "".join(parts[index].text for index in sorted(chosen.values()))
    return _Selection(joined.strip(), lacks_room)


def _relevance_by_asking(
    layout: Layout, job: Job, tokenizers: Tokenizers, texts: Sequence[str]
) -> Steps[list[list[float]]]:
    """Return, for each question, how far each passage's answer differs from the usual one."""
    results: list[RawResult] = []
    yield from decide_each(layout, job, tokenizers, texts, results.extend)
    relevance = []
    for index in range(len(job.questions)):
        centred = [_centred(result.question_logits[index].values) for result in results]
        usual = [statistics.median(column) for column in zip(*centred, strict=True)]
        relevance.append(
            [max(abs(a - b) for a, b in zip(own, usual, strict=True)) for own in centred]
        )
    return relevance


def _centred(logits: Sequence[float]) -> list[float]:
    mean = statistics.fmean(logits)
    return [logit - mean for logit in logits]
