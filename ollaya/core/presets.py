"""Named sets of questions."""

import json
from functools import cache
from importlib.resources import files

from attrs import field, frozen

from ollaya.core.questions import Question, Questions
from ollaya.core.requests import preset_name
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate, wire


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
    return {name: validate({"name": name, **body}, Preset) for name, body in _stored().items()}


def in_todays_words(question: Question) -> Question:
    """Return today's wording of a built-in question that a model may have been taught."""
    return next((now for former, now in _rewordings() if question.asks_the_same(former)), question)


def looks_for_hidden_text(question: Question) -> bool:
    """Whether it is a question of `guard` or `moderation`, from which nothing may be set aside."""
    return any(map(question.asks_the_same, _watchful_questions()))


def is_failed_by(source: str, question: Question) -> bool:
    """Whether it is a built-in question that the library's model with this `source` fails."""
    return any(map(question.asks_the_same, _failed_questions().get(source, ())))


@cache
def _watchful_questions() -> list[Question]:
    today = [q for name in ("guard", "moderation") for q in built_in_presets()[name].questions]
    return today + [former for former, now in _rewordings() if now in today]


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


@cache
def _rewordings() -> list[tuple[Question, Question]]:
    return [
        (former, now)
        for name, body in _stored().items()
        for earlier in body.get("formerly", ())
        for former in validate(earlier, Questions)
        for now in built_in_presets()[name].questions
        if now.id == former.id
    ]


def _stored() -> JsonObject:
    return dict(json.loads((files(__package__) / "presets.json").read_bytes()))
