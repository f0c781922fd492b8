"""The `ollaya_server` fixture and the scripted model."""

import json
import urllib.error
import urllib.request

import pytest

from ollaya.util.errors import InvalidRequest
from tests.support.stores import QUESTIONS, TICKET


def ask(server, state=TICKET, questions=QUESTIONS, model="scripted"):
    body = json.dumps({"model": model, "state": state, "questions": questions}).encode()
    try:
        with urllib.request.urlopen(f"{server.url}/v1/systemone", body) as response:
            return json.load(response)
    except urllib.error.HTTPError as error:
        with error:
            return json.load(error) | {"status": error.code}


def test_scripted_answers_errors_and_requests(ollaya_server):
    assert ask(ollaya_server)["error"].count("the script has no answer") == 3
    ollaya_server.answer({"team": "technical", "anger": [0.1203, 0.5612, 0.3185], "refund": 0.9})
    ollaya_server.answer(
        {"team": {"other": 0.75, "billing": 0.25}, "anger": 2, "refund": False}, when="crash"
    )
    team, anger, refund = ask(ollaya_server, model="jev-latest")["answers"].values()
    assert team["choice"] == "technical"
    assert team["confidence"] == 1
    assert anger["score"] == 1.1982
    assert refund["noul"] == 0.9
    team, anger, refund = ask(ollaya_server, {"text": "a crash"})["answers"].values()
    assert team["probabilities"] == {"billing": 0.25, "technical": 0, "other": 0.75}
    assert anger["score"] == 2
    assert refund["noul"] == 0

    ollaya_server.fail("QUEUE_FULL", times=2)
    assert [ask(ollaya_server).get("status") for _ in range(3)] == [503, 503, None]
    ollaya_server.answer({"team": "sales"})
    assert "not one of this question's options" in ask(ollaya_server)["error"]
    assert (
        ask(ollaya_server, questions={"team": {"type": "box"}})["detail"][0]["type"]
        == "union_tag_invalid"
    )
    assert len(ollaya_server.requests) == 7
    assert ollaya_server.requests[2]["state"] == {"text": "a crash"}
    with pytest.raises(InvalidRequest):
        ollaya_server.fail("BAD_LUCK")
    ollaya_server.reset()
    assert ollaya_server.requests == []


def test_a_real_model_is_lent_from_a_cached_store(ollaya_server, tiny_root, tiny_server):
    ollaya_server.use("laya", cache=tiny_root / "models")
    assert (
        ask(ollaya_server, model="laya")["answers"]
        == tiny_server.decide("laya", TICKET, QUESTIONS)["answers"]
    )
    assert all(
        path.is_symlink()
        for folder in ("blobs", "cache")
        for path in (ollaya_server.models / folder).iterdir()
    )


def test_a_script_from_a_file(start_server, tmp_path):
    (tmp_path / "script.json").write_text(json.dumps({"rules": [{"answers": {"q1": True}}]}))
    server = start_server(script=tmp_path / "script.json")
    assert server.cli("run", "scripted", "x", "--ask", "?").stdout.split()[:2] == ["q1", "yes"]
    assert server.post("/api/copy", {"source": "scripted", "destination": "x"}).status == 403
    assert server.names() == ["scripted:latest"]
    assert not server.models.exists()


def test_under_xdist_each_test_has_its_own_server_and_leaves_nothing(pytester):
    pytester.makepyfile("""
        import pathlib, pytest
        @pytest.mark.parametrize("n", range(3))
        def test_it(ollaya_server, n):
            assert ollaya_server.requests == []
            seen = f"{ollaya_server.url} {ollaya_server.models.parent}"
            pathlib.Path(f"seen-{n}").write_text(seen)
    """)
    pytester.runpytest_subprocess("-n2", "-p", "no:schemathesis").assert_outcomes(passed=3)
    seen = [path.read_text().split() for path in pytester.path.glob("seen-*")]
    assert len({folder for _, folder in seen}) == 3
    for url, folder in seen:
        assert not (pytester.path / folder).exists()
        with pytest.raises(urllib.error.URLError):
            urllib.request.urlopen(url)


def test_the_sdks_variables_point_at_the_double_for_one_test(pytester, monkeypatch, tiny_root):
    monkeypatch.setenv("TYPESAFE_DEFAULT_MODEL", "nli")
    monkeypatch.setenv("TYPESAFE_BASE_URL", "http://127.0.0.1:1")
    pytester.makepyfile(f"""
        import json, os, urllib.request

        def ask():
            body = dict(model=os.environ["TYPESAFE_DEFAULT_MODEL"], state="a")
            body["questions"] = dict(q=dict(type="noul"))
            url = os.environ["TYPESAFE_BASE_URL"] + "/v1/systemone"
            with urllib.request.urlopen(url, json.dumps(body).encode()) as reply:
                return json.load(reply)["answers"]["q"]["noul"]

        def test_during(ollaya_server):
            assert os.environ["TYPESAFE_BASE_URL"] == ollaya_server.url
            assert os.environ["TYPESAFE_API_KEY"]
            ollaya_server.answer(dict(q=0.9))
            assert ask() == 0.9
            ollaya_server.use("nli", cache={str(tiny_root / "models")!r})
            assert ask() != 0.9

        def test_after():
            assert os.environ["TYPESAFE_BASE_URL"] == "http://127.0.0.1:1"
            assert "TYPESAFE_API_KEY" not in os.environ
    """)
    pytester.runpytest_subprocess("-p", "no:schemathesis").assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("key", "change", "is_taught"),
    [
        ("team", {"instructions": "Who?", "criteria": ["other", "technical", "billing"]}, True),
        ("renamed", {}, True),
        ("team", {"criteria": ["other", "legal"]}, False),
        ("renamed", {"instructions": "Who?"}, False),
    ],
)
def test_a_stand_in_refuses_what_its_taught_model_would(ollaya_server, key, change, is_taught):
    ollaya_server.stand_in("desk", QUESTIONS)
    ollaya_server.stand_in("created", QUESTIONS, taught=False)
    ollaya_server.answer({key: "other"})
    asked = {key: QUESTIONS["team"] | change}
    assert ask(ollaya_server, questions=asked, model="desk").get("status") == (
        None if is_taught else 422
    )
    assert ask(ollaya_server, questions=asked, model="created")["answers"][key]["choice"] == "other"
