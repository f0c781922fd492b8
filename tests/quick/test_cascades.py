"""Models with a fallback, through every interface."""

import csv
import json
import statistics
from types import SimpleNamespace

import pytest
from attrs import asdict, evolve

import ollaya
from ollaya.backends.loaded import LoadedModel
from ollaya.evaluation.cascades import cheapest_threshold
from ollaya.sources import archive
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidRequest, ModelNotFound, TooManyOptions
from tests.support import tiny_vision
from tests.support.stores import QUESTIONS, TICKET, derive, store_at, ticket_rows

ROWS = ticket_rows(12)
STATES = [row["text"] for row in ROWS]
TEAM = {"team": QUESTIONS["team"]}


def answers_of(store, name, questions=QUESTIONS, **options):
    with ollaya.load(name, models=store.root) as model:
        return [decision.answers for decision in model.decide_many(STATES, questions, **options)]


def models_of(store, name, state=TICKET, questions=QUESTIONS, **options):
    with ollaya.load(name, models=store.root) as model:
        answers = model.decide(state, questions, **options).answers
    return {key: answer.model.removesuffix(":latest") for key, answer in answers.items()}


@pytest.fixture
def expected(store):
    """Makes the cascade `both`, and returns its answers as its two models give them alone."""
    middle = statistics.median(each["team"].confidence for each in answers_of(store, "modern"))
    derive(store, "quick", "modern", parameters={"min_confidence": middle})
    derive(store, "both", "quick", fallback="nli")
    first, second = answers_of(store, "quick"), answers_of(store, "nli", min_confidence=middle)
    assert {bool(answers["team"].abstain) for answers in first} == {False, True}
    return [
        {
            key: evolve(careful[key], model="nli:latest")
            if quick[key].abstain
            else evolve(quick[key], model="both:latest")
            for key in QUESTIONS
        }
        for quick, careful in zip(first, second, strict=True)
    ]


def test_http_and_python_take_the_same_steps(store, expected, start_server):
    with ollaya.load("both", models=store.root) as model:
        in_python = [evolve(each, eval_duration=0) for each in model.decide_many(STATES, QUESTIONS)]
    assert [decision.answers for decision in in_python] == expected

    server = start_server(max_loaded_models=1)
    asked = {"model": "both", "states": STATES, "questions": QUESTIONS}
    together = server.post("/api/decide/batch", asked).json["results"]
    assert server.log.count(" loaded ") == 2
    alone = [server.decide("both", state, QUESTIONS) for state in STATES[:2]]
    over_http = [ollaya.Decision.from_json(r | {"eval_duration": 0}) for r in (*together, *alone)]
    assert over_http == [*in_python, *in_python[:2]]


def test_v1_has_the_final_answers_in_its_own_shape(store, start_server):
    derive(store, "both", "encoder", fallback="nli")
    server, asked = start_server(), {"state": TICKET, "questions": QUESTIONS}
    both, alone = (server.post("/v1/systemone", asked | {"model": m}).json for m in ("both", "nli"))
    assert both["model"] == "both:latest"
    assert list(both["answers"]) == list(QUESTIONS)
    assert both["answers"]["team"].keys() == alone["answers"]["team"].keys()
    assert both["answers"]["refund"] == alone["answers"]["refund"]


def test_the_fallback_is_loaded_only_when_needed(store, start_server):
    derive(store, "both", "encoder", fallback="nli")
    server = start_server()

    def loaded():
        return [each["name"] for each in server.get("/api/ps").json["models"]]

    server.post("/api/decide", {"model": "both"})
    server.decide("both", TICKET, TEAM)
    server.decide("both", "", TEAM)
    assert loaded() == ["both:latest"]
    server.decide("both", TICKET, TEAM, min_confidence=1)
    assert loaded() == ["both:latest", "nli:latest"]
    server.post("/api/decide", {"model": "both", "keep_alive": 0})
    assert loaded() == []


def test_python_keeps_to_one_slot(store, monkeypatch):
    derive(store, "both", "encoder", fallback="nli")
    monkeypatch.setenv("OLLAYA_MAX_LOADED_MODELS", "1")
    events, start, close = [], LoadedModel.__init__, LoadedModel.close
    monkeypatch.setattr(LoadedModel, "__init__", lambda *a: events.append("load") or start(*a))
    monkeypatch.setattr(LoadedModel, "close", lambda *a: events.append("close") or close(*a))
    models_of(store, "both")
    assert events == ["load", "close", "load", "close"]


def test_what_the_first_cannot_take_goes_on(store):
    derive(store, "choices", "encoder", fallback="nli")
    assert models_of(store, "choices") == {"team": "choices", "anger": "nli", "refund": "nli"}

    derive(store, "few", "flan", fallback="encoder")
    wide = {"wide": {"type": "choice", "criteria": [f"plan {n}" for n in range(30)]}}
    assert models_of(store, "few", questions=wide | TEAM) == {"wide": "encoder", "team": "few"}

    derive(store, "blind", "nli", fallback="smol")
    photo = tiny_vision.photo((200, 0, 0))
    assert models_of(store, "blind", questions=TEAM, images=[photo]) == {"team": "smol"}

    comparison = {"over": {"type": "noul", "instructions": "The amount is over 500."}}
    derive(store, "small", "duo", fallback="laya:en")
    assert models_of(store, "small", {"amount": 720}, comparison) == {"over": "laya:en"}
    assert models_of(store, "small", TICKET, comparison) == {"over": "small"}


def test_v1_sends_on_a_state_that_the_first_would_cut(store, start_server):
    derive(store, "short", "smol", fallback="laya:en")
    asked = {"model": "short", "state": f"{TICKET} " * 14, "questions": TEAM}
    server = start_server()
    assert server.post("/v1/systemone", asked | {"model": "smol"}).json["code"] == "STATE_TRUNCATED"
    theirs = server.post("/v1/systemone", asked | {"model": "laya:en"}).json["answers"]
    assert server.post("/v1/systemone", asked).json["answers"] == theirs


def test_a_guess_stays_if_the_fallback_cannot_take_its_question(store):
    derive(store, "both", "nli", parameters={"min_confidence": 1}, fallback="encoder")
    assert models_of(store, "both") == {"team": "encoder", "anger": "both", "refund": "both"}


def test_a_question_that_no_stage_takes_is_refused(store):
    derive(store, "both", "flan", fallback="smol")
    wide = {"wide": {"type": "choice", "criteria": [f"plan {n}" for n in range(30)]}}
    with pytest.raises(TooManyOptions, match="smol"):
        models_of(store, "both", questions=TEAM | wide)


def test_stages_chain_and_may_be_routers(store):
    derive(store, "middle", "nli", parameters={"min_confidence": 1}, fallback="laya")
    derive(store, "first", "encoder", fallback="middle")
    assert models_of(store, "first") == {"team": "first", "anger": "laya:en", "refund": "laya:en"}
    assert models_of(store, "first", "Привет, как дела?")["refund"] == "modern"
    derive(store, "routed", "laya", fallback="nli")
    assert set(models_of(store, "routed", min_confidence=1).values()) == {"nli"}


def test_a_circle_or_a_missing_fallback_is_refused(store):
    derive(store, "a", "encoder", fallback="nli")
    derive(store, "b", "modern", fallback="a")
    before = store.model(name := store.settings.name("nli")).digest
    with pytest.raises(
        InvalidRequest, match="circle, from nli:latest to b:latest to a:latest to nli"
    ):
        derive(store, "nli", "nli", fallback="b")
    with pytest.raises(InvalidRequest, match="circle"):
        store.copy(store.settings.name("b"), name)
    assert store.model(name).digest == before
    with pytest.raises(ModelNotFound, match='the fallback of "c:latest"'):
        derive(store, "c", "nli", fallback="absent")


def test_an_export_carries_all_stages(store, tmp_path):
    derive(store, "middle", "encoder", fallback="laya")
    derive(store, "first", "flan", parameters={"min_confidence": 1}, fallback="middle")
    archive.export(store, store.settings.name("first"), tmp_path / "all.tar", Progress())
    other = store_at(tmp_path / "other")
    archive.import_archive(other, tmp_path / "all.tar", Progress())
    assert answers_of(other, "first") == answers_of(store, "first")


def test_a_modelfile_a_file_and_eval(store, expected, start_server, tmp_path):
    server = start_server(max_loaded_models=1)
    (tmp_path / "Modelfile").write_text("FROM quick\nfallback nli\n")
    server.cli("create", "both", cwd=tmp_path)
    assert "FALLBACK nli:latest" in server.cli("show", "both", "--modelfile").stdout
    (questions := tmp_path / "q.json").write_text(json.dumps(TEAM))
    with (table := tmp_path / "rows.csv").open("w") as file:
        csv.writer(file).writerows([["text", "team"], *([r["text"], r["team"]] for r in ROWS)])
    flags = "--column", "text", "--questions", questions
    written = server.cli(
        "run", "both", "--input", table, "--output", "-", *flags
    ).stdout.splitlines()
    models = [answers["team"].model for answers in expected]
    assert [row["ollaya_team_model"] for row in csv.DictReader(written)] == models

    figures = json.loads(server.cli("eval", "both", table, *flags, "--format", "json").stdout)
    for stage in figures["cascade"]["stages"]:
        own = [
            answers["team"].choice == row["team"]
            for answers, row in zip(expected, ROWS, strict=True)
            if answers["team"].model == stage["model"]
        ]
        assert (stage["share"], stage["accuracy"]) == (len(own) / 12, statistics.fmean(own))
    cut = figures["cascade"]["threshold"]
    derive(store, "tuned", "both", parameters={"min_confidence": cut["min_confidence"]})
    tuned = [each["team"] for each in answers_of(store, "tuned", TEAM)]
    assert statistics.fmean(each.model == "nli:latest" for each in tuned) == cut["sent_on"]
    right = [each.choice == row["team"] for each, row in zip(tuned, ROWS, strict=True)]
    assert statistics.fmean(right) == cut["accuracy"] >= cut["fallback_accuracy"]
    assert "PARAMETER min_confidence" in server.cli("eval", "both", table, *flags).stdout


def test_the_cheapest_threshold():
    def pair(confidence, first_is_right, fallback_is_right, abstain=None):
        first = SimpleNamespace(confidence=confidence, is_right=first_is_right, abstain=abstain)
        return first, SimpleNamespace(is_right=fallback_is_right)

    pairs = [
        pair(0.2, False, True),
        pair(0.4, False, True, "low_confidence"),
        pair(0.6, False, True),
        pair(0.8, True, False),
        pair(0.9, True, True, "out_of_scope"),
    ]
    assert asdict(cheapest_threshold(pairs)) == {
        "min_confidence": 0.4001,
        "sent_on": 0.6,
        "accuracy": 0.8,
        "fallback_accuracy": 0.8,
    }
    assert cheapest_threshold([pair(1.0, False, True)]) is None
