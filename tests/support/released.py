"""The store in `tests/fixtures`, and the answers that its models gave when they were added."""

import json
from pathlib import Path

import pytest

from ollaya.store.manifest import Kind
from tests.support.stores import TICKET

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = json.loads((FIXTURES / "answers.json").read_text())
# The small layers of the starters as earlier releases wrote them.
STARTERS = json.loads((FIXTURES / "starters.json").read_bytes())
# These open in the base install, but answer only with llama.cpp.
GGUFS = [name for name in MODELS if name.startswith("gguf:")]


def assert_opens_as_released(server, name):
    assert server.post("/api/show", {"model": name}).json["digest"] == MODELS[name]["digest"]


def assert_answers_as_released(server, name, within=2e-4):
    assert_opens_as_released(server, name)
    expected = MODELS[name]
    request = expected.get("request", {"state": TICKET, "preset": "mine"})
    answers = server.post("/api/decide", {"model": name, **request}).json["answers"]
    assert answers.keys() == expected["answers"].keys()
    for key, answer in answers.items():
        shares = [answer["noul"]] if "noul" in answer else list(answer["probabilities"].values())
        assert shares == pytest.approx(expected["answers"][key], abs=within)


def earlier_decision(model):
    """Return the last decision layer of a retired layout that was pulled for a starter."""
    decisions = (each["layers"][Kind.DECISION] for each in STARTERS if each["model"] == model)
    return [each for each in decisions if each["layout"].endswith(("pairs-v1", "duo-v1"))][-1]
