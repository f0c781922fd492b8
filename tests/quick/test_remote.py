"""Remote models: two real servers on loopback, and a stand-in for one that misbehaves."""

import csv
import json
from types import SimpleNamespace

import pytest

import ollaya
from ollaya.core.questions import Questions
from ollaya.models import resolve
from ollaya.remote import asking, outages
from ollaya.sources import archive
from ollaya.sources.create import Changes, create, create_remote
from ollaya.sources.pull import pull
from ollaya.store.progress import Progress
from ollaya.util import errors, limits
from ollaya.util.validation import validate
from tests.support.remote import FarServer, answers_to, trickle
from tests.support.servers import Server, free_port
from tests.support.stores import QUESTIONS, TICKET, copy_store, store_at, ticket_rows

KEY = "far-key-7c1f"
CASCADE = "FROM nli\nPARAMETER min_confidence 1\nFALLBACK desktop\n"


def make(server, name, text):
    (server.home / "Modelfile").write_text(text)
    return server.cli("create", name, cwd=server.home)


@pytest.fixture
def pair(tiny_root, tmp_path, store, start_server):
    """A server with the remote model `desktop` and the cascade `both`, and the far server."""
    copy_store(tiny_root / "models", tmp_path / "far/models")
    with Server(tmp_path / "far", api_key=KEY) as far:
        near = start_server(remote_url=f"{far.url}/v1/", remote_key=KEY)
        make(near, "desktop", "\ufeffremote duo\r\n")
        make(near, "both", CASCADE)
        yield near, far


def test_it_answers_as_the_far_model_does_and_outlasts_its_death(pair, tiny_server):
    near, far = pair
    asked = {"model": "desktop", "state": TICKET, "questions": QUESTIONS}
    own = tiny_server.post("/v1/systemone", asked | {"model": "duo"}).json
    relayed = near.post("/v1/systemone", asked).json
    assert relayed["usage"] == own["usage"]
    assert relayed["answers"]["team"]["choice"] == own["answers"]["team"]["choice"]
    for key in "team", "anger":
        shares = own["answers"][key]["probabilities"]
        assert relayed["answers"][key]["probabilities"] == pytest.approx(shares, abs=2e-4)
    assert relayed["answers"]["refund"] == own["answers"]["refund"]
    assert near.decide("both", TICKET, QUESTIONS)["answers"]["team"]["model"] == "desktop:latest"
    assert f"duo at {far.url}" in near.cli("show", "both").stdout
    listed = near.cli("list").stdout.splitlines()
    assert sorted(row.split()[0] for row in listed if far.url in row) == [
        "both:latest",
        "desktop:latest",
    ]
    assert near.cli("show", "desktop", "--modelfile").stdout == "REMOTE duo\n"

    far.process.kill()
    far.process.wait()
    for _ in range(2):
        kept = near.decide("both", TICKET, QUESTIONS)
        assert kept["answers"]["team"]["model"] == "both:latest"
        assert kept["answers"]["team"]["abstain"] == "low_confidence"
        assert "cannot connect" in kept["remote_failure"]
    assert near.metric('decisions_total{model="desktop:latest",outcome="REMOTE_ERROR"}') == 2
    assert near.post("/v1/systemone", asked).error == (502, "REMOTE_ERROR")
    stored = [path for path in near.models.rglob("*") if path.is_file()]
    assert [path for path in stored if KEY.encode() in path.read_bytes()] == []
    assert KEY not in near.log
    assert TICKET not in near.log


def test_it_is_measured_and_teaches(pair, tmp_path):
    near, _ = pair
    rows = ticket_rows(30)
    with (tmp_path / "in.csv").open("w") as file:
        csv.writer(file).writerows([["text", "team"], *([r["text"], r["team"]] for r in rows)])
    flags = "in.csv", "--label", "team", "--format", "json"
    figures = json.loads(near.cli("eval", "both", *flags, cwd=tmp_path).stdout)["cascade"]
    assert [stage["share"] for stage in figures["stages"]] == [0, 1]
    assert figures["threshold"]["fallback_accuracy"] == figures["stages"][1]["accuracy"]
    near.cli("teach", "pupil", *flags, "--teacher", "desktop", "--encoder", "encoder", cwd=tmp_path)
    assert "pupil:latest" in near.names()


def test_servers_that_point_at_each_other_give_an_error(tmp_path):
    port = free_port()
    with (
        Server(tmp_path / "a", remote_url=f"127.0.0.1:{port}") as first,
        Server(tmp_path / "b", host=f"127.0.0.1:{port}", remote_url=first.url) as second,
    ):
        for server in first, second:
            assert server.post("/api/create", {"model": "it", "remote": "it"}).status == 200
        reply = first.post("/api/decide", {"model": "it", "state": "a", "questions": QUESTIONS})
        assert reply.error == (502, "REMOTE_LOOP")
        assert second.metric('decisions_total{model="it:latest",outcome="REMOTE_LOOP"}') == 1


@pytest.fixture
def far():
    with FarServer() as running:
        yield running


@pytest.fixture
def clock(monkeypatch):
    """Time passes only in sleeps, which take none."""
    clock = SimpleNamespace(slept=[], monotonic_ns=lambda: 0)
    clock.monotonic = lambda: sum(clock.slept)
    clock.sleep = clock.slept.append
    monkeypatch.setattr(asking, "time", clock)
    monkeypatch.setattr(outages, "time", clock)
    return clock


@pytest.fixture
def local(store, far, monkeypatch):
    monkeypatch.setenv("OLLAYA_REMOTE_URL", far.url)
    monkeypatch.setenv("OLLAYA_REMOTE_KEY", KEY)
    create_remote(store, "Big/1.5", Changes(model="desktop"), Progress())
    sure = {"min_confidence": 1}
    create(store, "nli", Changes(model="both", fallback="desktop", parameters=sure), Progress())
    return lambda name: ollaya.load(name, models=store.root)


def test_only_the_open_questions_go(local, far):
    decision = local("desktop").decide({"text": "<b>é</b>"}, QUESTIONS)
    ((path, headers, body),) = far.requests
    assert path == "/v1/systemone"
    assert headers["Authorization"] == f"Bearer {KEY}"
    assert body.keys() == {"model", "state", "questions"}
    assert body["model"] == "Big/1.5"
    assert body["state"] == {"text": "<b>é</b>"}
    assert validate(body["questions"], Questions) == validate(QUESTIONS, Questions)
    assert decision.choices["team"].choice == "other"
    assert decision.nouls["refund"].noul == 0.9
    local("both").decide(TICKET, QUESTIONS, min_confidence=0)
    assert len(far.requests) == 1


def test_retries(local, far, clock):
    far.replies = [(500, {}, b""), (429, {"Retry-After": 7}, b"")]
    assert local("desktop").decide(TICKET, QUESTIONS).nouls["refund"].noul == 0.9
    assert 0.375 <= clock.slept[0] <= 0.5
    assert clock.slept[1:] == [7]
    for replies in [(503, {}, b"")] * 3, [(429, {"Retry-After": 31}, b"")], [(401, {}, b"")]:
        far.replies = list(replies)
        far.requests.clear()
        with pytest.raises(errors.RemoteError, match=f"answered {replies[0][0]}"):
            local("desktop").decide(TICKET, QUESTIONS)
        assert len(far.requests) == len(replies)


def test_a_cascade_tries_a_failed_model_only_now_and_then(local, far, clock):
    model = local("both")
    far.replies = [(503, {}, b"")] * 4
    tries = []
    for seconds in 0, 0, 6, 6, 6, 0:
        clock.sleep(seconds)
        answer = model.decide(TICKET, QUESTIONS).choices["team"]
        tries.append((len(far.requests), answer.model))
    assert tries == [
        *[(3, "both:latest")] * 2,
        *[(4, "both:latest")] * 2,
        (5, "desktop:latest"),
        (6, "desktop:latest"),
    ]


def test_a_local_fallback_answers_for_a_remote_that_is_down(store, local, far):
    create(store, "desktop", Changes(model="first", fallback="nli"), Progress())
    far.replies = [(404, {}, b"")]
    assert local("first").decide(TICKET, QUESTIONS).choices["team"].model == "nli:latest"


GOOD = answers_to(QUESTIONS)


@pytest.mark.parametrize(
    "body",
    [
        b"<html>",
        b"[]",
        b" " * (limits.BODY_BYTES + 1),
        {"answers": {"team": GOOD["team"]}},
        {"answers": GOOD | {"refund": {"type": "noul", "noul": 1.5}}},
        {"answers": GOOD | {"refund": {"type": "noul", "noul": float("nan")}}},
        {"answers": GOOD | {"refund": {"type": "refusal", "reason": TICKET}}},
        {"answers": GOOD | {"team": {"type": "choice", "probabilities": {TICKET: 1}}}},
        {"answers": GOOD | {"anger": {"type": "score", "probabilities": dict.fromkeys("012", 1)}}},
    ],
    ids=range(9),
)
def test_a_bad_reply_is_an_error_that_quotes_nothing(local, far, body):
    far.replies = [(200, {}, body)]
    with pytest.raises(errors.RemoteError, match="its reply") as caught:
        local("desktop").decide(TICKET, QUESTIONS)
    assert TICKET not in str(caught.value)


def test_even_odds_are_no_answer_and_a_tie_goes_to_the_choice(local, far):
    tied = {"type": "choice", "choice": "technical"}
    tied["probabilities"] = {"billing": 0.4, "technical": 0.4, "other": 0.2}
    even = {"type": "noul", "noul": 0.5}
    far.replies = [(200, {}, {"answers": GOOD | {"team": tied, "refund": even}})]
    decision = local("desktop").decide(TICKET, QUESTIONS)
    assert decision.choices["team"].choice == "technical"
    assert decision.nouls["refund"].abstain == "unanswerable"


def test_a_refusal_is_no_outage(local, far):
    far.replies = [(422, {}, {"code": "STATE_TRUNCATED", "error": TICKET})]
    model = local("both")
    failure = model.decide(TICKET, QUESTIONS).remote_failure
    assert failure == "state: it is too long for the remote model Big/1.5"
    assert model.decide(TICKET, QUESTIONS).remote_failure is None


def test_a_redirect_is_not_followed(local, far):
    with FarServer() as other:
        far.replies = [(307, {"Location": f"{other.url}/v1/systemone"}, b"")]
        with pytest.raises(errors.RemoteError, match="redirects are not followed"):
            local("desktop").decide(TICKET, QUESTIONS)
        assert other.requests == []


def test_a_trickle_meets_the_deadline(local, far, monkeypatch):
    monkeypatch.setenv("OLLAYA_REMOTE_TIMEOUT", "300ms")
    far.replies = [trickle]
    with pytest.raises(errors.RemoteTimeout) as caught:
        local("desktop").decide(TICKET, QUESTIONS)
    assert caught.value.status == 504


def test_a_teacher_is_asked_about_each_row_once_across_a_failure(store, local, far):
    rows = ticket_rows(30)
    replies = [
        (200, {}, {"answers": {"refund": {"type": "noul", "noul": 0.1 + 0.8 * (n % 2)}}})
        for n in range(30)
    ]
    far.replies = [*replies[:12], (401, {}, b""), *replies[12:]]
    given = {"column": "text", "questions": {"refund": QUESTIONS["refund"]}, "encoder": "encoder"}
    with pytest.raises(errors.RemoteError, match="OLLAYA_REMOTE_KEY"):
        ollaya.teach("pupil", rows, teacher="desktop", models=store.root, **given)
    ollaya.teach("pupil", rows, teacher="desktop", models=store.root, **given)
    texts = [row["text"] for row in rows]
    assert [body["state"] for *_, body in far.requests] == texts[:13] + texts[12:]
    assert list(store.embeddings_folder.iterdir()) == []


def test_a_cascade_is_not_measured_without_its_remote(store, local, far):
    far.replies = [(404, {}, b"")]
    with pytest.raises(errors.RemoteError):
        ollaya.evaluate("both", ticket_rows(6), column="text", label="team", models=store.root)


def test_no_request_names_the_address(store, start_server, far):
    server = start_server()
    for remote in far.url, "two words":
        assert server.post("/api/create", {"model": "it", "remote": remote}).status == 422
    assert server.post("/api/create", {"model": "it", "remote": "a", "from": "nli"}).status == 422
    assert "OLLAYA_REMOTE_URL" in make(server, "it", "REMOTE decider").stderr
    reply = server.post("/api/decide", {"model": "it", "state": "a", "questions": QUESTIONS})
    assert "OLLAYA_REMOTE_URL is not set" in reply.json["error"]
    assert far.requests == []


@pytest.mark.parametrize("name", ["desktop", "both"])
def test_a_remote_stage_does_not_travel(store, local, registry, tmp_path, monkeypatch, name):
    model = store.model(store.settings.name(name))
    with pytest.raises(errors.UnsupportedModel, match="sends states"):
        archive.export(store, model.name, tmp_path / "it.tar", Progress())
    with monkeypatch.context() as patch:
        patch.setattr(resolve, "require_local", lambda *_: None)
        archive.export(store, model.name, tmp_path / "it.tar", Progress())
    other = store_at(tmp_path / "other")
    with pytest.raises(errors.UnsupportedModel, match="sends states"):
        archive.import_archive(other, tmp_path / "it.tar", Progress())
    assert other.names() == []
    # The pulled cascade has no remote layer, but names a remote model that is here already.
    pulled = registry.publish(name, *registry.layers_of(store, name))
    with pytest.raises(errors.UnsupportedModel, match="sends states"):
        pull(store, store.settings.name(pulled), Progress())
