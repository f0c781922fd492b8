"""`POST /api/decide/batch`."""

import random

import pytest

from ollaya.pipeline import batches
from tests.support import tiny
from tests.support.stores import QUESTIONS, TICKET, derive

CHOICE = {"team": QUESTIONS["team"]}


def batch(server, model, states, questions=QUESTIONS, **more):
    body = {"model": model, "states": states, "questions": questions, **more}
    return server.post("/api/decide/batch", body)


@pytest.mark.parametrize(("name", "questions"), [("duo", QUESTIONS), ("encoder", CHOICE)])
def test_an_answer_is_the_same_as_alone_in_int8(store, start_server, name, questions):
    derive(store, "small", name, parameters={"precision": "int8", "overflow": "windows"})
    server, chance = start_server(threads=2), random.Random(0)
    states = [" ".join(chance.choices(tiny.WORDS, k=chance.choice([1, 9, 60]))) for _ in range(90)]
    states[5] = "a bug . " * 200
    results = batch(server, "small", states, questions).json["results"]
    assert server.metric("requests_in_flight") == 0
    for state, result in list(zip(states, results, strict=True))[::5]:
        alone = server.decide("small", state, questions)
        assert result["answers"] == alone["answers"]
        assert result["usage"] == alone["usage"]


def test_each_state_has_its_own_route_or_error(tiny_server):
    states = [TICKET, 7, "Где заказ", "a " * 70_000, None, "half \ud83d"]
    reply = batch(tiny_server, "laya", states).json
    assert [result.get("model") or result["code"] for result in reply["results"]] == [
        "laya:en",
        "INVALID_REQUEST",
        "modern:latest",
        "INPUT_TOO_LONG",
        "INVALID_REQUEST",
        "laya:en",
    ]
    assert reply["results"][2]["routing"]["route"] == "multilingual"
    shown = tiny_server.post("/api/show", {"model": "modern"}).json
    assert reply["digests"]["modern:latest"] == shown["digest"]


WIDE = {str(n): {"type": "choice", "criteria": list(map(str, range(255)))} for n in range(2)}


@pytest.mark.parametrize(
    ("states", "more", "issue"),
    [
        (None, {}, (("states",), "missing")),
        ("a", {}, (("states",), "list_type")),
        ([], {}, (("states",), "too_short")),
        (["a"] * 1025, {}, (("states",), "too_long")),
        (["a"], {"state": "b"}, (("state",), "value_error")),
        (["a"], {"questions": None}, (("questions",), "missing")),
        (["a"] * 1024, {"questions": WIDE}, (("states",), "too_long")),
    ],
)
def test_what_is_refused_as_a_whole(tiny_server, states, more, issue):
    assert batch(tiny_server, "nli", states, **more).issues == [issue]


def test_the_default_model(store, start_server):
    server = start_server(default_model="nli")
    assert server.decide(None, TICKET, QUESTIONS)["model"] == "nli:latest"
    assert batch(server, None, [TICKET]).json["results"][0]["model"] == "nli:latest"


@pytest.mark.parametrize(("seconds_a_row", "largest"), [(0.001, 512), (0.125, 16), (5, 1)])
def test_batches_grow_while_they_are_quick(monkeypatch, seconds_a_row, largest):
    now, sizes = [0.0], []
    monkeypatch.setattr(batches.time, "monotonic", lambda: now[0])
    for each in batches.batches(range(2000), lambda _: 1):
        now[0] += seconds_a_row * len(each)
        sizes.append(len(each))
    assert sum(sizes) == 2000
    assert max(sizes) == largest


@pytest.mark.parametrize("model", ["nli", "duo"])
def test_the_limit_on_tokens_is_the_whole_batchs(model, tiny_server):
    questions = {str(n): {"type": "noul", "instructions": f"a bug {n}"} for n in range(100)}
    body = {"model": model, "states": ["a bug " * 100] * 128, "questions": questions}
    reply = tiny_server.post("/api/decide/batch", body)
    assert reply.error == (422, "INPUT_TOO_LONG")
    assert reply.issues == [(("states",), "input_too_long")]
