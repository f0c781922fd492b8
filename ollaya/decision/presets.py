"""Named sets of questions."""

import json
from functools import cache
from importlib.resources import files

from attrs import field, frozen

from ollaya.decision.questions import Questions
from ollaya.decision.requests import preset_name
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
    stored = json.loads((files(__package__) / "presets.json").read_bytes())
    return {name: validate({"name": name, **body}, Preset) for name, body in stored.items()}
