"""Activity, and the states that are kept for review."""

import base64
import io
import stat
import tracemalloc
from collections import Counter

import pytest
from PIL import Image

from ollaya.core.results import Answer
from ollaya.server import activity
from ollaya.server.activity import SPANS, Activity
from ollaya.server.events import DecideEvent, Tally
from ollaya.server.keeper import is_unsure
from ollaya.store.rows.collection import Origin
from ollaya.store.rows.kept_states import Arrival, KeptStates
from ollaya.store.rows.owners import RowStore
from ollaya.util import limits
from tests.support import openapi
from tests.support.pools import write_rows
from tests.support.stores import QUESTIONS, TICKET, ticket_rows

DAY = 86_400


def tally(answer, count=1, question="team"):
    return Tally(count, 0, {(question, "choice"): Counter({answer: count})})


def test_counts_fall_into_their_steps_and_leave_with_time():
    counts = Activity(0)
    counts.add(DecideEvent("m", tally("billing", 9), 9 * 0.010, 10 * DAY))
    counts.add(DecideEvent("m", tally(None), 0.200, 10 * DAY + 125))
    (hour,) = counts.report(SPANS["hour"], 10 * DAY + 130)["models"]
    assert hour["requests"] == [*[0] * 57, 9, 0, 1]
    assert hour["questions"][0]["abstained"][-3:] == (0, 0, 1)
    assert hour["median_duration"] == pytest.approx(10e6, rel=0.1)
    assert hour["p95_duration"] == pytest.approx(200e6, rel=0.1)
    later = {name: counts.report(span, 12 * DAY)["models"][0] for name, span in SPANS.items()}
    assert {name: sum(each["requests"]) for name, each in later.items()} == {
        "hour": 0,
        "day": 0,
        "month": 10,
    }
    assert later["month"]["questions"][0]["answers"]["billing"][-3:] == (9, 0, 0)


def test_activity_is_bounded_whatever_is_asked():
    tracemalloc.start()
    counts, long = Activity(0), "x" * 1000
    times = [
        *range(0, 40 * DAY, DAY),
        *range(40 * DAY, 41 * DAY, 3600),
        *range(41 * DAY, 41 * DAY + 3600, 60),
    ]
    for number in range(activity.MOST_QUESTIONS + 20):
        many = Counter(f"{n}{long}" for n in range(2 * activity.MOST_ANSWERS))
        counts.add(
            DecideEvent(f"m{number % 40}", Tally(1, 0, {(f"{number}{long}", "choice"): many}), 1, 0)
        )
        for now in times:
            counts.add(
                DecideEvent(f"m{number % 40}", tally(f"99{long}", 1, f"{number}{long}"), 1e6, now)
            )
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 12e6
    assert len(counts.report(SPANS["day"], times[-1])["models"]) == activity.MOST_MODELS


def test_the_server_counts_decisions_and_holds_no_state(store, start_server):
    api = openapi.CheckedClient(start_server())
    answers = api.server.decide("laya", TICKET, QUESTIONS)["answers"]
    api.server.decide("laya", TICKET, QUESTIONS, draft=True)
    api.server.post(
        "/api/decide/batch",
        {
            "model": "laya",
            "states": [TICKET, TICKET, 7],
            "questions": QUESTIONS,
            "min_confidence": 1,
        },
    )
    api.server.post("/v1/systemone", {"model": "nli", "state": TICKET, "questions": QUESTIONS})
    assert [each["model"] for each in api("activity")["models"]] == ["nli:latest", "laya:latest"]
    (laya,) = api("activity?span=day&model=laya")["models"]
    assert (sum(laya["requests"]), sum(laya["errors"])) == (4, 1)
    team = laya["questions"][-1]
    assert {name: sum(each) for name, each in team["answers"].items()} == {
        answers["team"]["choice"]: 1
    }
    assert sum(team["abstained"]) == 2
    assert b"charged" not in api.reply("activity").data
    assert api.reply("activity?span=year").status == 422


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"noul": 0.9}, False),
        ({"noul": 0.1}, False),
        ({"noul": 0.3}, True),
        ({"noul": 0.9, "abstain": "out_of_scope"}, True),
        ({"noul": 0.5, "abstain": "unanswerable"}, False),
        ({"noul": 0.9, "model": "desk:latest"}, False),
        ({"noul": 0.9, "model": "duo:en"}, True),
    ],
)
def test_what_counts_as_unsure(fields, expected):
    assert is_unsure(Answer(type="noul", **fields), "desk:latest") is expected


def test_only_the_oldest_states_without_a_label_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "KEPT_STATES", 2)
    monkeypatch.setattr(limits, "KEPT_BYTES", 2000)
    rows = RowStore(tmp_path / "rows")

    def add(number, photo=b"", label=None, held=()):
        with rows.writing("m", creates=True) as collection:
            kept = KeptStates(collection, "m")
            row = kept.add(Arrival(str(number), "a", photo, number, {}))
            if label:
                collection.set_label(row, "team", label, Origin.REVIEW)
            kept.expire(held)
            found = [each.row.key for each in kept.to_review("", ["team"])]
        rows.sweep_photos()
        return found

    for number in range(3):
        add(number, label="billing")
    assert [add(number) for number in (3, 4, 5)][-1] == ["5", "4", "2", "1", "0"]
    assert add(6, bytes(1000), held=["4"])[:2] == ["6", "4"]
    assert add(7, bytes(1000)) == ["7", "2", "1", "0"]
    assert [path.name for path in tmp_path.glob("rows/photos/*")] == ["7"]


def test_a_burst_is_shown_in_its_order_and_a_long_time_in_its_own_steps():
    counts = Activity(0)
    for number in range(200):
        counts.add(DecideEvent("m", tally("ab"[number // 100]), 0.01, DAY + number / 1000))
    report = counts.report(SPANS["hour"], DAY + 1, "m", fits=True)
    assert report["models"][0]["questions"][0]["answers"]["b"] == (0,) * 10 + (10,) * 10
    for number in range(600):
        counts.add(DecideEvent("m", tally("a"), 0.01, DAY + number * 2))
    report = counts.report(SPANS["month"], DAY + 1200, "m", fits=True)
    assert (report["step_seconds"], len(report["steps"])) == (60, 20)
    assert sum(report["models"][0]["requests"]) == 800


@pytest.fixture
def api(store, start_server, tmp_path):
    write_rows(tmp_path / "rows.csv", ticket_rows())
    server = start_server()
    labels = "--label", "team", "--label", "anger:score"
    server.cli(
        "teach", "desk", tmp_path / "rows.csv", "--column", "text", *labels, "--encoder", "encoder"
    )
    return openapi.CheckedClient(server)


def test_states_are_kept_only_on_request_and_corrections_teach(api, start_server, tmp_path):
    def ask(state, **more):
        return api.server.decide("desk", state, min_confidence=1, **more)["answers"]

    def kept():
        return {each["state"]: each for each in api("review/show", model="desk")["states"]}

    ask("before")
    api("review/keep", model="desk", keep=True)
    for state in TICKET, TICKET, "help", "x " * limits.KEPT_TEXT_BYTES:
        ask(state[: limits.KEPT_TEXT_BYTES + 1])
    ask("half a sent", draft=True)
    assert list(kept()) == ["help", TICKET]
    paths = [api.server.models / "rows", *(api.server.models / "rows").rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}
    assert api.reply("review/teach", model="desk").error == (400, "INVALID_INPUT")

    body = {"model": "desk", "id": kept()[TICKET]["id"]}
    for wrong in {"anger": "7"}, {"mood": "1"}, {"team": " "}:
        assert api.reply("review/correct", **body, labels=wrong).status == 422
    api("review/correct", **body, labels={"team": "legal", "anger": "2"})
    api.server.process.kill()
    api.server = start_server()
    assert api("review/teach", model="desk")["added"]["questions"]["team"]["corrected"] == 1
    assert list(kept()) == ["help"]
    assert "legal" in ask("help")["team"]["probabilities"]
    # The model's own columns still hold for the command.
    api.server.post("/api/copy", {"source": "desk", "destination": "twin"})
    api.server.cli("teach", "twin", tmp_path / "rows.csv", "--add", "--encoder", "ENCODER:latest")

    previous = api("review/show", model="desk")["previous"]
    api.server.post("/api/copy", {"source": previous, "destination": "desk"})
    assert kept()[TICKET]["labels"] == {"team": "legal", "anger": "2"}
    api("review/clear", model="desk", ids=[body["id"]])
    assert list(kept()) == ["help"]
    api("review/keep", model="desk", keep=False)
    ask("after")
    assert api("review/show", model="desk")["keep"] is False
    assert list((api.server.models / "review").iterdir()) == []
    assert api.called == openapi.tagged("review") - {
        ("POST", f"/api/review/{route}") for route in ("photo", "rows", "groups")
    }


def test_kept_photos_go_with_their_model(api, tmp_path):
    def photo(colour):
        Image.new("RGB", (32, 32), colour).save(file := io.BytesIO(), "PNG")
        return file.getvalue()

    for number in range(12):
        (folder := tmp_path / "photos" / ("red", "blue")[number % 2]).mkdir(
            parents=True, exist_ok=True
        )
        (folder / f"{number}.png").write_bytes(photo((250 * (number % 2), number, 0)))
    api.server.cli("teach", "door", tmp_path / "photos", "--encoder", "dino")
    api("review/keep", model="door", keep=True)
    api.server.decide(
        "door", "", images=[base64.b64encode(photo("green")).decode()], min_confidence=1
    )
    (state,) = api("review/show", model="door")["states"]
    assert api("review/photo", model="door", id=state["id"]) == photo("green")
    assert api.reply("review/keep", model="nli", keep=True).error == (400, "INVALID_INPUT")
    api.server.delete("door")
    assert list((api.server.models / "review").iterdir()) == []
    assert list((api.server.models / "rows/photos").iterdir()) == []
