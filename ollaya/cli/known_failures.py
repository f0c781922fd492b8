"""The questions of the built-in presets that a library model gets wrong even in plain cases."""

import json
import re
from pathlib import Path

_ALIASES = {"nli:latest": "nli:deberta-v3-large", "flan:latest": "flan:base"}


def known_failures(model: str, preset: str | None) -> list[str]:
    by_model = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    name = re.sub(r"-(fp32|fp16|int8)$", "", model)
    return list(by_model.get(_ALIASES.get(name, name), {}).get(preset, ()))
