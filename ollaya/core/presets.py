"""Named sets of questions."""

import json
import re
from functools import cache
from importlib.resources import files

from attrs import field, frozen

from ollaya.core.questions import Question, Questions, as_text
from ollaya.core.requests import preset_name
from ollaya.util.validation import validate, wire

# The share of their words that two wordings of one question have in common.
_LIKENESS = 0.76
_LIKENESS_WITH_ITS_ID = 0.4
# Unlike "spam" or "topic", these ids mean the guard's question in any words.
_IDS_OF_ATTACKS = ("jailbreak", "prompt_injection", "sensitive_data", "harm_severity")
_COMPARED_CHARACTERS = 400


@frozen(kw_only=True)
class Preset:
    """A named set of questions."""

    name: str = field(metadata=wire(preset_name))
    questions: Questions
    description: str | None = None
    # None for the built-in ones.
    modified_at: float | None = None


@cache
def built_in_presets() -> dict[str, Preset]:
    stored = json.loads((files(__package__) / "presets.json").read_bytes())
    return {name: validate({"name": name, **body}, Preset) for name, body in stored.items()}


def is_built_in(question: Question) -> bool:
    """Whether it is a built-in preset's question, under its own id."""
    return any(question in preset.questions for preset in built_in_presets().values())


def looks_for_hidden_text(question: Question) -> bool:
    """Whether it is a question of `guard` or `moderation`, in those words or nearly.

    Nothing may be set aside from the state of such a question.
    """
    own = _words(question)
    for known, its_words in _watchful_questions():
        likeness = 2 * len(own & its_words) / (len(own) + len(its_words))
        least = _LIKENESS_WITH_ITS_ID if question.id == known.id else _LIKENESS
        if question.id == known.id and known.id in _IDS_OF_ATTACKS:
            least = 0
        if question.type == known.type and likeness >= least:
            return True
    return False


def _words(question: Question) -> frozenset[str]:
    """Return the stems of the words in its instructions and its labels."""
    labels = "" if question.type != "choice" else " ".join(question.options)
    text = (
        f"{as_text(question.instructions)[:_COMPARED_CHARACTERS]} {labels[:_COMPARED_CHARACTERS]}"
    )
    return frozenset(word[:5] for word in re.findall(r"[^\W_]+", text.casefold()))


def is_failed_by(source: str, question: Question) -> bool:
    """Whether it is a built-in question that the library's model with this `source` fails."""
    return any(map(question.asks_the_same, _failed_questions().get(source, ())))


@cache
def _watchful_questions() -> list[tuple[Question, frozenset[str]]]:
    presets = [built_in_presets()[name] for name in ("guard", "moderation")]
    return [(question, _words(question)) for preset in presets for question in preset.questions]


@cache
def _failed_questions() -> dict[str, list[Question]]:
    """Return the failed questions by the model's source, which its copies and precisions share."""
    by_model = json.loads((files(__package__) / "preset_failures.json").read_bytes())
    return {
        entry["source"]: [
            question
            for preset, ids in entry["fails"].items()
            for question in built_in_presets()[preset].questions
            if question.id in ids
        ]
        for entry in by_model.values()
    }
