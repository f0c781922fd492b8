"""The commands `eval`, `calibrate` and `teach`, on the tiny models."""

import json

import numpy as np
import pytest
from attrs import asdict

from ollaya.core.questions import Questions
from ollaya.datasets.dataset import Dataset
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowFile, RowId
from ollaya.datasets.selection import Selection
from ollaya.evaluation import metrics, temperatures
from ollaya.evaluation.outcomes import Outcome
from ollaya.util.validation import validate
from tests.support.stores import CUES, QUESTIONS, ticket_rows

PARSED = validate(QUESTIONS, Questions)


@pytest.fixture
def tickets(tmp_path):
    lines = ["Text,Team,Anger,Refund", *(",".join(map(str, r.values())) for r in ticket_rows())]
    (tmp_path / "tickets.csv").write_text("\n".join(lines))
    return [tmp_path / "tickets.csv", "--questions", json.dumps(QUESTIONS), "--format", "json"]


def test_teach_makes_an_ordinary_model(tiny_server, tickets, tmp_path):
    taught = json.loads(tiny_server.cli("teach", "taught", *tickets, "--encoder", "encoder").stdout)
    assert [taught["questions"][key]["accuracy"] for key in ("team", "refund")] == [1, 1]
    assert [each[:30] for each in taught["warnings"] if "near-copies" not in each] == [
        "anger: no better than guessing"
    ]

    body = tiny_server.decide("taught", "bug crash bug crash")
    assert body["answers"]["team"]["choice"] == "technical"
    assert body["answers"]["refund"]["noul"] < 0.5
    assert body["usage"]["input_tokens"] == 6
    reordered = QUESTIONS["team"] | {
        "criteria": dict(reversed(QUESTIONS["team"]["criteria"].items()))
    }
    reply = tiny_server.post(
        "/v1/systemone",
        {"model": "taught", "state": "bug crash bug crash", "questions": {"x": reordered}},
    )
    assert reply.json["answers"]["x"] | {"abstain": None} == body["answers"]["team"]
    refused = tiny_server.post("/api/decide", {"model": "taught", "state": "", "preset": "triage"})
    assert refused.status == 422
    assert "team (choice), anger (score), refund (noul)" in refused.json["error"]

    other = {"model": "other", "from": "taught", "questions": {"q": {"type": "noul"}}}
    assert tiny_server.post("/api/create", other).status == 422
    assert "learnt 60 of these rows" in tiny_server.cli("eval", "taught", *tickets).stderr

    tiny_server.cli("teach", "retaught", *tickets, "--encoder", "encoder")
    assert (
        len(
            {
                tiny_server.post("/api/show", {"model": name}).json["digest"]
                for name in ("taught", "retaught")
            }
        )
        == 1
    )
    tiny_server.cli("export", "taught", "-o", tmp_path / "taught.tar")


def test_a_teachers_labels_are_called_what_they_are(tiny_server, tickets):
    result = tiny_server.cli("teach", "pupil", *tickets, "--encoder", "encoder", "--teacher", "nli")
    assert "model-labelled by nli" in result.stdout
    assert "agreement" in result.stdout
    assert "accuracy" not in result.stdout.replace("is not accuracy", "")


def test_eval_and_its_report(tiny_server, tickets, tmp_path):
    result = json.loads(
        tiny_server.cli(
            "eval", "nli", *tickets, "--against", "nli", "--report", tmp_path / "r.html"
        ).stdout
    )
    examples = Dataset.of([RowFile(tickets[0])], Selection(questions=PARSED)).examples()
    right = [
        tiny_server.decide("nli", e.state, QUESTIONS)["answers"]["team"]["choice"]
        == list(CUES)[e.labels["team"]]
        for e in examples
    ]
    assert result["questions"]["team"]["accuracy"] == pytest.approx(np.mean(right))
    assert result["against"]["agreement"]["anger"]["same_answer"] == 1
    assert result["against"]["agreement"]["anger"]["mean_change"] == 0
    page = (tmp_path / "r.html").read_text()
    assert page.count("<svg") == 6
    assert "&lt;img" in page
    assert "<img" not in page
    assert "http://" not in page

    (tmp_path / "bare.csv").write_text("text\na bug\nmy money\n")
    assert (
        "same answer"
        in tiny_server.cli(
            "eval", "nli", tmp_path / "bare.csv", "--preset", "triage", "--against", "flan"
        ).stdout
    )


def test_calibrate_writes_what_a_modelfile_takes(tiny_server, tickets, tmp_path):
    fitted = json.loads(tiny_server.cli("calibrate", "laya:en", *tickets, cwd=tmp_path).stdout)
    (tmp_path / "Modelfile").write_text("FROM laya:en\nCALIBRATION calibration.json")
    tiny_server.cli("create", "calibrated", cwd=tmp_path)
    after = json.loads(tiny_server.cli("eval", "calibrated", *tickets).stdout)["questions"]
    assert all(
        figures["log_loss"] < fitted["types"][figures["type"]]["before"]["log_loss"]
        for figures in after.values()
    )
    assert (
        "router" in tiny_server.cli("calibrate", "laya", *tickets, cwd=tmp_path, check=False).stderr
    )


def test_a_known_temperature_is_recovered():
    chance = np.random.default_rng(0)
    logits = chance.normal(size=(4000, 4)) * 6
    labels = np.argmax(logits / 3 + chance.gumbel(size=logits.shape), axis=1)
    assert temperatures.best_temperature(logits, labels) == pytest.approx(3, rel=0.06)


def test_the_threshold_keeps_most_rows_at_the_precision_and_never_splits_a_tie():
    rows = [(0.99, 1), (0.02, 0), (0.9, 1), (0.8, 1), (0.8, 0), (0.6, 0)]
    outcomes = [
        Outcome(
            Example(RowId("", 1), "row 1", "", PARSED, {"refund": label}), PARSED[2], [1 - p, p]
        )
        for p, label in rows
    ]
    assert asdict(metrics.widest_cut(outcomes, 0.95)) == {
        "confidence": 0.8,
        "probability": 0.9,
        "precision": 1,
        "coverage": 0.5,
    }
    assert metrics.widest_cut(outcomes[-1:], 0.95) is None
    assert metrics.calibration_error(outcomes) == pytest.approx(
        (2 * 0.015 + 0.1 + 2 * 0.3 + 0.6) / 6
    )


def test_a_model_taught_a_presets_released_wording_still_answers_the_preset(tiny_server, tmp_path):
    released = {"type": "noul", "instructions": "The customer is going to quit or switch."}
    rows = (
        {"state": state, "questions": {"churn_risk": released}, "labels": {"churn_risk": leaves}}
        for state, leaves in [("cancel my plan", True), ("help", False)] * 6
    )
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    tiny_server.cli("teach", "churn", tmp_path / "rows.jsonl", "--encoder", "encoder")
    today = tiny_server.post("/api/presets/show", {"name": "triage"}).json["questions"][
        "churn_risk"
    ]
    assert today != released
    answers = tiny_server.decide("churn", "cancel my plan", {"churn_risk": today})["answers"]
    assert answers["churn_risk"]["noul"] > 0.5


def test_rows_that_share_a_line_are_told_apart(tiny_server, tmp_path):
    (path := tmp_path / "rows.json").write_text(json.dumps(ticket_rows(12)))
    flags = [path, "--column", "text", "--questions", json.dumps(QUESTIONS), "--format", "json"]
    compared = json.loads(tiny_server.cli("eval", "nli", *flags, "--against", "nli").stdout)
    assert compared["against"]["agreement"]["team"]["largest_change"] < 1e-4
    taught = tiny_server.cli("teach", "pupil", *flags, "--encoder", "encoder", "--teacher", "nli")
    assert json.loads(taught.stdout)["rows"] == 12
