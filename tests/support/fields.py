"""Model-labelled rows for questions about fields."""

import json
from pathlib import Path

from ollaya.layouts.fields.relations import FIRST, SECOND

FOLDER = Path(__file__).parents[1] / "fixtures/fields"


def rows(name):
    return list(map(json.loads, (FOLDER / f"{name}.jsonl").read_text().splitlines()))


def marked(wording):
    return wording.replace("X", FIRST).replace("Y", SECOND)
