"""How `teach` chooses its readers, with tiny models under the library's names."""

import random

import numpy as np
import pytest

import ollaya
from ollaya.core.names import STARTER
from ollaya.teaching.choosing.comparison import is_worthwhile
from ollaya.teaching.settings import TEXT_ENCODER
from ollaya.util import machine
from tests.support.servers import run_cli
from tests.support.stores import QUESTIONS, TICKET, derive, ticket_rows, varied_rows

GIVEN = {"column": "text", "label": "team"}


@pytest.fixture
def offline(store, registry, monkeypatch):
    """A store with the default encoder, beside a hub that has nothing."""
    derive(store, TEXT_ENCODER, "encoder")
    monkeypatch.setenv("HF_ENDPOINT", registry.url)
    return store


@pytest.fixture
def stocked(offline):
    derive(offline, STARTER, "duo")
    return offline


def chosen(report):
    return next(each["readers"] for each in report.details["readers"] if each["is_chosen"])


@pytest.mark.parametrize(
    ("rows", "mended", "spoilt", "favoured", "is_chosen"),
    [
        # Few rows cannot show that the encoder is as good as the starter.
        (16, 2, 3, True, True),
        (16, 0, 6, True, False),
        (200, 2, 2, True, False),
        (200, 12, 6, True, True),
        # Any other reader must lead by more than noise, and by enough to matter.
        (200, 12, 6, False, False),
        (200, 20, 6, False, True),
        (5000, 100, 20, False, False),
    ],
)
def test_when_costlier_readers_are_chosen(rows, mended, spoilt, favoured, is_chosen):
    gains = np.array([1] * mended + [-1] * spoilt + [0] * (rows - mended - spoilt), float)
    assert is_worthwhile(gains, favoured=favoured) is is_chosen


def test_offline_it_uses_what_it_has_and_says_what_it_passed_over(offline):
    report = ollaya.teach("taught", ticket_rows(15), models=offline.root, **GIVEN)
    assert chosen(report) == [TEXT_ENCODER]
    assert "cannot pull" in report.details["passed_over"][STARTER]


def test_short_of_memory_it_passes_the_starter_over(stocked, monkeypatch):
    sizes = iter([10**10, 10**10])
    monkeypatch.setattr(machine, "available_memory", lambda: next(sizes, 1000))
    report = ollaya.teach("taught", ticket_rows(15), models=stocked.root, **GIVEN)
    assert chosen(report) == [TEXT_ENCODER]
    assert "MB of memory" in report.details["passed_over"][STARTER]


def test_few_rows_get_the_starter_and_many_easy_ones_never_pull_it(stocked):
    few = ollaya.teach("taught", ticket_rows(15), models=stocked.root, **GIVEN)
    assert chosen(few) == [TEXT_ENCODER, STARTER]
    many = ollaya.teach("taught", ticket_rows(100), models=stocked.root, **GIVEN)
    assert chosen(many) == [TEXT_ENCODER]
    assert "too little to gain" in many.details["passed_over"][STARTER]


def test_a_reader_that_is_no_better_on_a_sample_reads_no_more(stocked):
    chance, totals = random.Random(0), {}
    labels = [f"kind {n}" for n in range(12)]
    rows = [row | {"team": chance.choice(labels)} for row in varied_rows(400)]
    report = ollaya.teach(
        "taught",
        rows,
        models=stocked.root,
        progress=lambda stage, _, total: totals.setdefault(stage, []).append(total),
        **GIVEN,
    )
    assert chosen(report) == [TEXT_ENCODER]
    assert max(totals[STARTER]) < 150


@pytest.mark.parametrize("named", [{"encoder": TEXT_ENCODER}, {"base": "nli"}])
def test_a_named_reader_is_obeyed(stocked, named):
    report = ollaya.teach("taught", varied_rows(30), models=stocked.root, **GIVEN, **named)
    assert chosen(report) == [TEXT_ENCODER, *["nli:latest"] * ("base" in named)]


def test_labels_correct_a_starter_that_knows_nothing_and_each_moves_it_a_little(stocked):
    questions = {"refund": QUESTIONS["refund"]}
    given = {"column": "text", "questions": questions, "models": stocked.root}

    def noul(name):
        with ollaya.load(name, models=stocked.root) as model:
            return model.decide("money charged today money", questions).nouls["refund"].noul

    nouls = []
    for count in 3, 9:
        assert ollaya.teach("taught", ticket_rows(count), **given).details["unmeasured"]
        nouls.append(noul("taught"))
    assert noul(STARTER) < nouls[0] < nouls[1]


def test_the_command_prints_what_it_tried_and_a_suspects_text(stocked, tmp_path):
    rows = ticket_rows(30)
    rows[4]["team"] = "billing"
    lines = "".join(f"{row['text']},{row['team']}\n" for row in rows)
    (tmp_path / "rows.csv").write_text(f"text,team\n{lines}")
    done = run_cli(
        tmp_path, "teach", "t", tmp_path / "rows.csv", "--label", "team", models=stocked.root
    )
    table = done.stdout.split("\n\n")[0].splitlines()
    assert table[0].split()[:3] == ["readers", "rows", "accuracy"]
    assert table[1].startswith(f"{STARTER}, untaught")
    assert sum(line.endswith("chosen") for line in table) == 1
    assert rows[4]["text"] in done.stdout
    assert "fast path" not in done.stderr


def test_a_declined_answer_is_flat_on_v1_too(store, start_server):
    rows = [row for row in ticket_rows() if row["team"] != "other"]
    ollaya.teach("taught", rows, encoder="encoder", models=store.root, **GIVEN)
    server = start_server()
    questions = {"team": {"type": "choice", "criteria": ["billing", "technical"]}}
    sure, declined = (
        server.post("/v1/systemone", {"model": "taught", "state": each, "questions": questions})
        for each in (rows[0]["text"], "A B C D E F")
    )
    assert sure.json["answers"]["team"]["confidence"] > 0.9
    assert declined.json["answers"]["team"]["confidence"] <= 0.05
    assert server.decide("taught", "A B C D E F")["answers"]["team"]["abstain"] == "out_of_scope"


def test_without_a_judge_a_declined_state_gets_the_catch_all_that_has_no_rows(store):
    rows = [row for row in ticket_rows() if row["team"] != "other"]
    given = {"column": "text", "encoder": "encoder", "models": store.root}
    ollaya.teach("taught", rows, questions={"team": QUESTIONS["team"]}, **given)
    with ollaya.load("taught", models=store.root) as model:
        found = [model.decide(each).choices["team"].choice for each in (rows[0]["text"], TICKET)]
    assert found == ["billing", "other"]
