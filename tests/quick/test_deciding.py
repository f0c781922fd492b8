"""`/api/decide` and `/v1/*`, on the wire."""

import re

import pytest

from tests.support.stores import QUESTIONS, TICKET

ASKED = {"model": "nli", "state": TICKET, "questions": QUESTIONS}
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


def test_the_native_response(tiny_server):
    body = tiny_server.decide(
        "NLI", TICKET, QUESTIONS, unknown=1, stream=False, images=[], preset=None
    )
    assert (
        " ".join(body)
        == "model answers usage routing state_truncated done_reason created_at total_duration "
        "load_duration eval_duration"
    )
    assert body["model"] == "nli:latest"
    assert body["routing"] is None
    assert body["state_truncated"] is False
    assert body["done_reason"] == "decide"
    assert [" ".join(answer) for answer in body["answers"].values()] == [
        "type choice confidence probabilities",
        "type score confidence legend probabilities",
        "type noul",
    ]
    assert list(body["answers"]["team"]["probabilities"]) == ["billing", "technical", "other"]
    assert body["usage"] == {"input_tokens": 203, "output_tokens": 0}
    assert re.fullmatch(TIME, body["created_at"])
    assert body["total_duration"] > body["eval_duration"] > 0


@pytest.mark.parametrize("path", ["/v1/systemone", "/v1/decisions"])
def test_the_typesafe_response_skips_native_fields(tiny_server, path):
    reply = tiny_server.post(path, ASKED | {"keep_alive": "never", "extras": 1, "preset": "x"})
    native = tiny_server.decide(**ASKED)
    assert reply.json == {key: native[key] for key in ("model", "answers", "usage")}
    assert reply.headers["x-typesafe-request-id"] == reply.headers["x-request-id"]


def test_the_contracts_reference_error(tiny_server):
    reply = tiny_server.post(
        "/v1/systemone",
        {"model": "nli", "questions": {"urgency": {"type": "score", "criteria": ["one"]}}},
    )
    too_short = "List should have at least 2 items after validation, not 1"
    assert reply.status == 422
    assert (
        reply.data.decode()
        == f'{{"error":"state: Field required; questions.urgency.score.criteria: {too_short}",'
        '"code":"INVALID_REQUEST","detail":['
        '{"loc":["body","state"],"msg":"Field required","type":"missing"},'
        f'{{"loc":["body","questions","urgency","score","criteria"],"msg":"{too_short}","type":"too_short",'
        '"ctx":{"field_type":"List","min_length":2,"actual_length":1}}]}'
    )


def test_every_problem_comes_at_once_in_field_order(tiny_server):
    questions = {
        "a": 1,
        "b": {},
        "c": {"type": "box"},
        "d": {"type": "score", "instructions": 1, "criteria": [None, "x"]},
        "e": {"type": "choice", "criteria": ["x", "x"]},
    }
    body = {
        "stream": True,
        "extras": ["x"],
        "images": [1, ""],
        "keep_alive": "soon",
        "preset": "A",
        "questions": questions,
        "state": 1,
        "model": "a b",
    }
    assert tiny_server.post("/api/decide", body).issues == [
        (("model",), "model_name"),
        (("state",), "state_type"),
        (("questions", "a"), "dict_type"),
        (("questions", "b"), "union_tag_not_found"),
        (("questions", "c"), "union_tag_invalid"),
        (("questions", "d", "score", "instructions"), "json_type"),
        (("questions", "d", "score", "criteria", 0), "json_type"),
        (("questions", "e", "choice", "criteria"), "too_short"),
        (("preset",), "value_error"),
        (("preset",), "value_error"),
        (("keep_alive",), "keep_alive"),
        (("images", 0), "string_type"),
        (("images", 1), "string_too_short"),
        (("extras", 0), "enum"),
        (("stream",), "stream_unsupported"),
    ]


@pytest.mark.parametrize(
    ("changes", "issues"),
    [
        ({"state": None}, [(("state",), "missing")]),
        (
            {"state": None, "questions": None, "preset": "triage", "images": []},
            [(("state",), "missing")] * 2,
        ),
        ({"questions": None}, [(("questions",), "missing")]),
        ({"questions": {}}, [(("questions",), "too_short")]),
        (
            {"questions": {str(n): {"type": "noul"} for n in range(257)}},
            [(("questions",), "too_long")],
        ),
        ({"model": ""}, [(("model",), "string_too_short")]),
        ({"images": ["AAAA"]}, [((), "value_error")]),
        ({"model": "encoder"}, [(("questions", "anger", "score"), "value_error")]),
    ],
)
def test_invalid_requests(tiny_server, changes, issues):
    reply = tiny_server.post("/api/decide", ASKED | changes)
    assert reply.error == ((422, "INVALID_REQUEST"))
    assert reply.issues == issues


def test_a_long_state_is_cut_natively_and_refused_on_v1(tiny_server):
    long = ASKED | {"model": "laya", "state": "the word " * 300}
    assert tiny_server.decide(**long)["state_truncated"]
    reply = tiny_server.post("/v1/systemone", long)
    assert reply.error == ((422, "STATE_TRUNCATED"))
    assert reply.json["detail"][0]["ctx"] == {"model": "laya:en"}


def test_the_state_token_limit(tiny_server):
    assert tiny_server.decide("laya:en", "a " * 65_536, QUESTIONS)["state_truncated"]
    reply = tiny_server.post("/v1/systemone", ASKED | {"state": "a " * 65_537})
    assert reply.error == ((422, "INPUT_TOO_LONG"))
    assert reply.json["detail"][0]["ctx"] == {"max_tokens": 65_536, "tokens": 65_537}


def test_too_many_options(tiny_server):
    questions = {"q": {"type": "choice", "criteria": [f"a a a {n}" for n in range(255)]}}
    assert len(tiny_server.decide("nli", TICKET, questions)["answers"]["q"]["probabilities"]) == 255
    reply = tiny_server.post("/api/decide", ASKED | {"model": "laya:en", "questions": questions})
    assert reply.error == ((422, "TOO_MANY_OPTIONS"))
    assert reply.issues == [(("questions", "q", "choice", "criteria"), "too_many_options")]


@pytest.mark.parametrize(
    ("state", "route", "model"),
    [
        (TICKET, "english", "laya:en"),
        ("42", "english", "laya:en"),
        ("Quero cancelar agora", "multilingual", "modern:latest"),
    ],
)
def test_a_router_answers_with_its_target(tiny_server, state, route, model):
    body = tiny_server.decide("laya", state, QUESTIONS)
    assert body["routing"] == {
        "router": "laya:latest",
        "model": model,
        "route": route,
        "reason": body["routing"]["reason"],
    }
    assert body["model"] == model
    assert body["answers"] == tiny_server.decide(model, state, QUESTIONS)["answers"]


def test_what_is_not_found(tiny_server):
    assert tiny_server.post("/api/decide", ASKED | {"model": "Laya:XL"}).json == {
        "error": 'model "laya:xl" not found, try pulling it first',
        "code": "MODEL_NOT_FOUND",
    }
    assert (
        "OLLAYA_DEFAULT_MODEL"
        in tiny_server.post("/v1/systemone", ASKED | {"model": "jev-latest"}).json["error"]
    )
    assert tiny_server.post(
        "/api/decide", {"model": "none", "state": "", "preset": "none"}
    ).error == (404, "NOT_FOUND")


def test_loading_unloading_and_expiry(store, start_server):
    from tests.support.servers import wait_until

    server = start_server(default_model="nli")
    loaded = server.post("/api/decide", {"model": "laya", "keep_alive": -1}).json
    assert loaded["done_reason"] == "load"
    assert loaded["answers"] == {}
    assert loaded["routing"] is None
    assert loaded["eval_duration"] == 0
    assert loaded["load_duration"] > 0
    first, second = server.get("/api/ps").json["models"]
    assert first["name"] == "laya:en"
    assert second["name"] == "modern:latest"
    assert first["expires_at"] is None
    assert first["device"] == "cpu"
    assert first["size_vram"] == 0
    assert first["context_length"] == 512
    assert first["details"]["quantization_level"] == "F32"
    assert first["size"] > 20e6
    for _ in "loaded", "not loaded":
        assert (
            server.post("/api/decide", {"model": "laya", "keep_alive": 0}).json["done_reason"]
            == "unload"
        )
        assert server.names("/api/ps") == server.runners == []

    # Far shorter than the work, so it runs out while the model is busy.
    assert (
        server.decide("jev-latest", TICKET * 40, QUESTIONS, keep_alive="1ms")["model"]
        == "nli:latest"
    )
    wait_until(lambda: not server.runners)
    assert server.names("/api/ps") == []


def test_a_load_that_takes_too_long(store, start_server):
    server = start_server(load_timeout="1ms")
    reply = server.post("/api/decide", ASKED)
    assert reply.error == ((500, "MODEL_LOAD_FAILED"))
    assert "OLLAYA_LOAD_TIMEOUT" in reply.json["error"]
    assert server.runners == []


@pytest.mark.parametrize(
    "question",
    [
        {"type": "secret"},
        {"type": "choice", "criteria": {"a": None, "secret": 7}},
        {"type": "choice", "criteria": ["secret", "secret"]},
        {"type": "choice", "criteria": ["a", "secret " * 600]},
        {"type": "score", "instructions": "secret " * 600, "criteria": ["secret " * 600] * 2},
    ],
)
@pytest.mark.parametrize("model", ["nli", "encoder"])
def test_an_error_gives_the_place_and_never_the_users_text(model, question, tiny_server):
    body = {"model": model, "state": "secret", "questions": {"q": question}}
    reply = tiny_server.post("/api/decide", body)
    assert reply.issues[0][0][:2] == ("questions", "q")
    assert b"secret" not in reply.data
