"""A strategy of two steps, through HTTP and through Python."""

import statistics
import sys

import pytest
from attrs import evolve

import ollaya
from ollaya.models.recipe import Recipe
from ollaya.models.strategies import STRATEGIES
from ollaya.store.manifest import Kind
from tests.support import two_steps
from tests.support.stores import QUESTIONS, add_recipe, derive, ticket_rows

STATES = [row["text"] for row in ticket_rows(12)]


@pytest.fixture
def expected(store, monkeypatch):
    """Makes the router `both`, and returns the model and the answer for each state's questions."""
    monkeypatch.setitem(STRATEGIES, "two-steps", two_steps.QuickThenCareful)

    def answers_of(name):
        with ollaya.load(name, models=store.root) as model:
            return [decision.answers for decision in model.decide_many(STATES, QUESTIONS)]

    middle = statistics.median(answers["team"].confidence for answers in answers_of("modern"))
    derive(store, "quick", "modern", parameters={"min_confidence": middle})
    routes = {"quick": "quick", "careful": "nli"}
    router = {"strategy": "two-steps", "default": "quick", "routes": routes}
    config = {"model_format": "router", "family": "test"}
    add_recipe(store, "both", lambda: Recipe(config, [], {Kind.ROUTER: router}))
    first, second = answers_of("quick"), answers_of("nli")
    assert {bool(answers["team"].abstain) for answers in first} == {False, True}
    return [
        {key: careful[key] if quick[key].abstain else quick[key] for key in QUESTIONS}
        for quick, careful in zip(first, second, strict=True)
    ]


def test_http_and_python_take_the_same_steps(store, expected, start_server):
    with ollaya.load("both", models=store.root) as model:
        in_python = [evolve(each, eval_duration=0) for each in model.decide_many(STATES, QUESTIONS)]
    assert [decision.answers for decision in in_python] == expected

    server = start_server(command=[sys.executable, two_steps.__file__], max_loaded_models=1)
    asked = {"model": "both", "states": STATES, "questions": QUESTIONS}
    together = server.post("/api/decide/batch", asked).json["results"]
    assert server.log.count(" loaded ") == 2
    alone = [server.decide("both", state, QUESTIONS) for state in STATES[:2]]
    over_http = [ollaya.Decision.from_json(r | {"eval_duration": 0}) for r in (*together, *alone)]
    assert over_http == [*in_python, *in_python[:2]]
