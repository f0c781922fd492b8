"""Instructions and options that are JSON objects, as plain questions."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from attrs import evolve

from ollaya.core.questions import Content, Options, Question
from ollaya.layouts.state import as_lines
from ollaya.layouts.wording import words

# A key that says what an option does not cover, such as `not_for` or `excludes`.
_AGAINST = re.compile(
    r"(?i)\b(?:not|no|non|never|isn'?t|doesn'?t|don'?t|unless|(?:ex(?:clu|cept)|avoid|counter"
    r"|negative|anti)\w*)\b"
)


class Description(NamedTuple):
    """What an option's object says."""

    text: str
    examples: list[str]
    exclusions: list[str]


class Expanded(NamedTuple):
    """A question in which each example and exclusion is an option of its own."""

    question: Question
    # For each of the user's options, the places of the options that count for it and against it.
    places: Sequence[tuple[list[int], list[int]]]

    def joined(self, logits: Sequence[float]) -> list[float]:
        """Return each of the user's options' logits.

        It takes that of its best example, and falls by as much as an exclusion fits better.
        """
        joined = []
        for in_favour, against in self.places:
            best = max(logits[place] for place in in_favour)
            excess = max((logits[place] - best for place in against), default=0.0)
            joined.append(best - 2 * max(0.0, excess))
        return joined


def text_and_data(instructions: Content) -> tuple[str | None, dict[str, Any]]:
    """Return the question in the instructions, if they have one, and their other keys."""
    if isinstance(instructions, str):
        return instructions, {}
    if isinstance(instructions, dict) and isinstance(instructions.get("question"), str):
        data = dict(instructions)
        return data.pop("question"), data
    return None, {}


def unexpanded(question: Question) -> Expanded:
    return Expanded(question, [([place], []) for place in range(len(question.options))])


def expanded(question: Question) -> Expanded:
    """Return the question with text for each option that is an object."""
    described = {
        label: _description(content) if isinstance(content, dict) else None
        for label, content in question.options.items()
    }
    places = unexpanded(question).places
    if not any(described.values()):
        return Expanded(question, places)
    if question.type == "noul":
        return Expanded(evolve(question, options=_sides(question, described)), places)
    options = {
        label: (own.text or None) if own else question.options[label]
        for label, own in described.items()
    }
    for (label, own), (in_favour, against) in zip(described.items(), places, strict=True):
        for texts, side in ((own.examples, in_favour), (own.exclusions, against)) if own else ():
            for text in texts:
                side.append(len(options))
                # An encoder reads the label too, and an exclusion is unlike its option's.
                options[_unused(label if side is in_favour else "_", options)] = text
    return Expanded(evolve(question, options=options), places)


def _description(content: dict[str, Any]) -> Description:
    texts = []
    examples: list[str] = []
    exclusions: list[str] = []
    for key, value in content.items():
        if _AGAINST.search(words(key)):
            exclusions += _items(value)
        elif isinstance(value, list):
            examples += _items(value)
        else:
            texts.append(value if isinstance(value, str) else as_lines({key: value}))
    return Description("; ".join(filter(None, texts)), examples, exclusions)


def _items(value: Any) -> Iterator[str]:
    for item in value if isinstance(value, list) else [value]:
        if text := as_lines(item if isinstance(item, str | dict | list | None) else str(item)):
            yield text


def _sides(question: Question, described: dict[str, Description | None]) -> Options:
    """Return a noul's descriptions. What one side excludes describes the other."""
    sides: Options = {}
    for label, other in ("false", "true"), ("true", "false"):
        own = described[label]
        opposite = described[other]
        texts = [own.text, *own.examples] if own else [as_lines(question.options[label])]
        texts += opposite.exclusions if opposite else []
        sides[label] = "; ".join(filter(None, texts)) or None
    return sides


def _unused(label: str, options: Options) -> str:
    """Return a new label that has the same words. They differ in separators, as binary digits."""
    suffix = f"{len(options):b}".replace("0", "_").replace("1", "\t")
    while label + suffix in options:
        suffix += "_"
    return label + suffix
