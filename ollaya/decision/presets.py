"""Named sets of questions."""

import json
from functools import cache
from importlib.resources import files

from attrs import field, frozen

from ollaya.decision.questions import Question, Questions
from ollaya.decision.requests import preset_name
from ollaya.jsontext import JsonObject
from ollaya.validation import validate, wire


@frozen(kw_only=True)
class Preset:
    name: str = field(metadata=wire(preset_name))
    questions: Questions
    description: str | None = None
    # None for the built-in ones.
    modified_at: float | None = None


@cache
def built_in_presets() -> dict[str, Preset]:
    return {name: validate({"name": name, **body}, Preset) for name, body in _stored().items()}


def in_todays_words(question: Question) -> Question:
    """A built-in question as it is worded now, for models that were taught an earlier wording."""
    return next((now for former, now in _rewordings() if question.asks_the_same(former)), question)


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
