"""States and questions that get no answer, and what each interface says of them."""

import csv
import json

import pytest

import ollaya
from ollaya.core import answerable, presets
from ollaya.core.questions import Questions
from ollaya.util.validation import validate
from tests.support.stores import QUESTIONS, TICKET


def noul(text):
    return {"q": {"type": "noul", "instructions": text}}


def parsed(questions):
    return validate(questions, Questions)[0]


@pytest.mark.parametrize(
    ("text", "is_open"),
    [
        ("Which team is it?", True),
        ("how urgent is this", True),
        ("¿Qué quiere el cliente?", True),
        ("When the parcel came, was it damaged?", False),
        ("What the customer wants is a refund.", False),
        ("Does the writer say who did it?", False),
        ("Whole order is missing", False),
    ],
)
def test_open_questions(text, is_open):
    assert answerable.is_open_question(parsed(noul(text))) == is_open


@pytest.mark.parametrize(
    ("text", "compares"),
    [
        ("The amount is over 500.", True),
        ("Is the total at least $20?", True),
        ("amount > 500", True),
        ("The order was placed before March 3.", True),
        ("The customer waited more than two weeks.", True),
        ("The balance exceeds the limit.", True),
        ("The due date is in the past.", True),
        ("The buyer is 18 or older.", True),
        ("The outage is over.", False),
        ("The page shows error 500.", False),
        ("The customer is more angry than sad.", False),
        ("The customer asks about the price.", False),
    ],
)
def test_comparisons(text, compares):
    assert answerable.compares_numbers(parsed(noul(text))) == compares


def test_options_that_are_ranges_are_a_comparison():
    def choice(*labels):
        return parsed({"q": {"type": "choice", "criteria": list(labels)}})

    assert answerable.compares_numbers(choice("under 100", "100-500", "over 500"))
    assert not answerable.compares_numbers(choice("billing", "error 500", "24-7 support"))


@pytest.mark.parametrize("state", ["", " \n", {}, {"body": None}, "\u200b", "<p></p>"])
def test_an_empty_state_gets_even_probabilities(tiny_server, state):
    answers = tiny_server.decide("nli", state, QUESTIONS)["answers"]
    assert {answer["abstain"] for answer in answers.values()} == {"unanswerable"}
    assert set(answers["team"]["probabilities"].values()) == {0.3333}
    body = {"model": "nli", "state": state, "questions": QUESTIONS}
    refund = tiny_server.post("/v1/systemone", body).json["answers"]["refund"]
    assert refund == {"type": "noul", "noul": 0.5}


@pytest.mark.parametrize("text", ["Which team is it?", "The amount is over 500."])
def test_only_the_question_at_fault_abstains(tiny_server, text):
    answers = tiny_server.decide("duo", TICKET, QUESTIONS | noul(text))["answers"]
    assert answers.pop("q") == {"type": "noul", "noul": 0.5, "abstain": "unanswerable"}
    assert answers == tiny_server.decide("duo", TICKET, QUESTIONS)["answers"]


@pytest.mark.parametrize(
    ("words", "remedy", "status"),
    [
        (["--ask", "Is it late?", ""], "give some text", 1),
        (["--ask", "Which team is it?", TICKET], "make it a choice", 1),
        (["--ask", "Is it late?", "tickets.csv"], "--input FILE", 2),
        (["--ask", "Is it late?", __file__], "--input FILE", 2),
    ],
)
def test_the_command_names_the_remedy(tiny_server, words, remedy, status):
    result = tiny_server.cli("run", "nli", *words, check=False)
    assert result.returncode == status
    assert remedy in result.stderr
    assert result.stdout == ""


def test_python_raises_for_a_mistake_and_abstains_on_a_blank_row(tiny_root):
    with ollaya.load("nli", models=tiny_root / "models") as model:
        with pytest.raises(ollaya.OllayaError, match="state is empty"):
            model.decide(" ", QUESTIONS)
        with pytest.raises(ollaya.OllayaError, match="make it a choice"):
            model.decide(TICKET, noul("Which team is it?"))
        blank, full = model.decide_many(["", TICKET], QUESTIONS)
    assert blank.answers["team"].abstain == "unanswerable"
    assert full.answers["team"].abstain is None


def test_a_file_has_no_guess_in_the_cell(tiny_server):
    questions = json.dumps(noul("The amount is over 500.") | {"refund": QUESTIONS["refund"]})
    flags = "--questions", questions, "--input", "-", "--output", "-"
    result = tiny_server.cli("run", "nli", *flags, stdin=f"text\n{TICKET}\n<p></p>\n")
    row, blank = csv.DictReader(result.stdout.splitlines())
    assert row["q"] == ""
    assert row["q_abstain"] == "unanswerable"
    assert "refund_abstain" not in row
    assert "no visible text" in blank["error"]
    assert "compare them in your own code" in result.stderr


def test_a_failed_question_of_a_preset_abstains_under_any_id(tiny_root, monkeypatch):
    failed = presets.built_in_presets()["triage"].questions[1]
    monkeypatch.setattr(presets, "_failed_questions", lambda: {"": [failed]})
    with ollaya.load("nli", models=tiny_root / "models") as model:
        answers = model.decide(TICKET, preset="triage").answers
        renamed = model.decide(TICKET, {"mine": failed.source}).answers["mine"]
    assert [key for key, answer in answers.items() if answer.abstain] == [failed.id]
    assert renamed.abstain == "unanswerable"
