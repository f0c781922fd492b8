"""Settles the label of a text that several rows label differently."""

from collections import Counter
from collections.abc import Sequence

from attrs import evolve

from ollaya.datasets.examples import Example
from ollaya.util.advice import Message
from ollaya.util.phrases import count_of

_MOST_LISTED = 10
_SHOWN_CHARACTERS = 40


def by_majority(examples: Sequence[Example], notes: list[Message]) -> list[Example]:
    """Return the rows, each with its text's commonest label. In a tie they keep their own."""
    votes: dict[tuple[str, str], Counter[int]] = {}
    for example in examples:
        for question, label in example.labels.items():
            votes.setdefault((example.key, question), Counter())[label] += 1
    disputed = {key: counts.most_common(2) for key, counts in votes.items() if len(counts) > 1}
    winners = {key: first[0] for key, (first, second) in disputed.items() if first[1] > second[1]}
    keys = {key for key, _ in disputed}
    if texts := list({e.key: e for e in reversed(examples) if e.key in keys}.values())[::-1]:
        listed = "; ".join(map(_described, texts[:_MOST_LISTED]))
        more = f"; and {len(texts) - _MOST_LISTED} more" if len(texts) > _MOST_LISTED else ""
        notes.append(
            f"the labels of {count_of(len(texts), 'text')} are in dispute, so the majority's is "
            f"learnt, or in a tie each one: {listed}{more}"
        )
    return [
        evolve(e, labels={q: winners.get((e.key, q), label) for q, label in e.labels.items()})
        if e.key in keys
        else e
        for e in examples
    ]


def _described(example: Example) -> str:
    return (
        f"{example.where} ({example.text[:_SHOWN_CHARACTERS]!r})" if example.text else example.where
    )
