"""`min_confidence` and `abstain`, at every door."""

import csv
import json

import pytest

import ollaya
from tests.support.stores import QUESTIONS, TICKET

ASKED = ["--questions", json.dumps(QUESTIONS)]


def abstentions(body):
    return [answer.get("abstain", "absent") for answer in body["answers"].values()]


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_threshold_is_on_the_confidence_that_is_shown(tiny_server, question):
    def answer(**more):
        return tiny_server.decide("nli", TICKET, QUESTIONS, **more)["answers"][question]

    plain = answer()
    shown = plain["confidence"] if "confidence" in plain else abs(2 * plain["noul"] - 1)
    assert "abstain" not in plain
    assert answer(min_confidence=round(shown, 4)) == plain | {"abstain": None}
    assert answer(min_confidence=shown + 0.001) == plain | {"abstain": "low_confidence"}


@pytest.mark.parametrize("value", [-0.1, 90, "0.5", True])
def test_a_bad_threshold(tiny_server, value):
    body = {"model": "nli", "state": "", "questions": QUESTIONS, "min_confidence": value}
    assert [place for place, _ in tiny_server.post("/api/decide", body).issues] == [
        ("min_confidence",)
    ]


def test_a_modelfiles_threshold_holds_on_our_route_alone(tiny_server, tmp_path):
    (tmp_path / "Modelfile").write_text("FROM nli\nparameter MIN_CONFIDENCE 0.99")
    tiny_server.cli("create", "careful", cwd=tmp_path)
    body = {"model": "careful", "state": TICKET, "questions": QUESTIONS}
    assert abstentions(tiny_server.decide(**body)) == ["low_confidence"] * 3
    assert abstentions(tiny_server.decide(**body, min_confidence=0)) == [None] * 3
    assert abstentions(tiny_server.post("/v1/systemone", body).json) == ["absent"] * 3
    assert "min_confidence 0.99" in tiny_server.cli("show", "careful", "--modelfile").stdout


def test_python(tiny_root):
    with ollaya.load("nli", models=tiny_root / "models") as model:
        answers = model.decide(TICKET, QUESTIONS, min_confidence=1).answers
    assert answers["refund"].abstain == "low_confidence"


def test_run_and_whole_files(tiny_server, tmp_path):
    strict = [*ASKED, "--min-confidence", "1"]
    assert tiny_server.cli("run", "nli", TICKET, *strict).stdout.count("abstains") == 3
    (tmp_path / "in.csv").write_text(f"text\n{TICKET}\n")
    tiny_server.cli("run", "nli", *strict, "--input", "in.csv", "--output", "o.csv", cwd=tmp_path)
    (row,) = csv.DictReader((tmp_path / "o.csv").read_text().splitlines())
    shares = tiny_server.decide("nli", TICKET, QUESTIONS)["answers"]["team"]["probabilities"]
    assert row["team_abstain"] == row["refund_abstain"] == "low_confidence"
    assert row["team_runner_up"] == sorted(shares, key=shares.get)[-2]
    assert float(row["team_runner_up_probability"]) == sorted(shares.values())[-2]


def test_eval_reports_the_share_answered(tiny_root):
    rows = [{"text": text, "refund": True} for text in ("bug", TICKET, "a plan", "calm today")]
    with ollaya.load("nli", models=tiny_root / "models") as model:
        nouls = [model.decide(row["text"], QUESTIONS).answers["refund"].noul for row in rows]
    second = sorted(round(abs(2 * noul - 1), 4) for noul in nouls)[1]
    given = {"questions": QUESTIONS, "models": tiny_root / "models", "min_confidence": second}
    assert ollaya.evaluate("nli", rows, **given).questions["refund"].answered == 0.75
