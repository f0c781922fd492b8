"""States and questions that get no answer, and what each interface says of them."""

import csv
import json

import pytest

import ollaya
from ollaya.core import answerable, presets
from ollaya.core.comparisons import comparing_questions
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
        ("When the parcel arrived was it damaged?", False),
        ("When asked, the agent was rude", False),
        ("WHO guidelines are cited?", False),
        ("How-to question?", False),
        ("Why they left is explained", False),
    ],
)
def test_open_questions(text, is_open):
    assert answerable.is_open_question(parsed(noul(text))) == is_open


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("The amount is over 500.", {"amount": 720, "note": "for March"}),
        ("The amount is over 500.", "I paid $720 for it."),
        ("Is the total at least $20?", "Your total: 19.99"),
        ("amount > 500", {"order": {"totalAmount": "499"}}),
        ("The order was placed before March 3.", "Ordered on 2026-03-01."),
        ("The customer waited more than two weeks.", "It has been 16 days."),
        ("The balance exceeds the limit.", {"balance": 700, "limit": 500}),
        ("The balance exceeds the limit.", "My balance is 700. The limit is 500."),
        ("The due date is in the past.", {"due_date": "2026-01-05"}),
        ("The buyer is 18 or older.", {"age": 17, "name": "A"}),
        ("Is the temperature below -18?", "The temperature is -12 now."),
    ],
)
def test_a_comparison_of_values_in_the_state(text, state):
    assert comparing_questions([parsed(noul(text))], state) == ["q"]


@pytest.mark.parametrize(
    ("text", "state"),
    [
        ("The amount is over 500.", "I love this kettle."),
        ("The customer waited more than two weeks.", "Order 1182 took ages."),
        ("The balance exceeds the limit.", "I went past my limit again, on card 4471."),
        ("You can return items within 30 days.", "Returns are accepted for 30 days."),
        ("Orders over $50 ship free.", "Shipping is $5, and free above $50."),
        ("Did the problem start after 2FA was enabled?", "I enabled 2FA on 3 May and it broke."),
        ("Does the customer complain about the price after the upgrade?", "The price is now $20!"),
        ("The outage is over.", "The outage lasted 3 hours."),
        ("The page shows error 500.", "The page shows error 404."),
        ("The customer is more angry than sad.", "I paid $20 for this junk!"),
    ],
)
def test_a_claim_that_can_be_read_is_no_comparison(text, state):
    assert comparing_questions([parsed(noul(text))], state) == []


@pytest.mark.parametrize(
    ("labels", "state", "compares"),
    [
        (["under 100", "100-500", "over 500"], {"amount": 250}, True),
        (["under $100", "$100-$500", "$500+"], "It cost $250.", True),
        (["under 100", "100-500", "over 500"], "It was cheap.", False),
        (["billing", "error 500", "24-7 support"], "It cost $250.", False),
        (["2023-24 season", "2024-25 season"], "In 2024 they won 12 games.", False),
        (["2023-2024 season", "2024-2025 season"], "They won in the 2023-2024 season.", False),
    ],
)
def test_options_that_are_ranges(labels, state, compares):
    asked = parsed({"q": {"type": "choice", "criteria": labels}})
    assert comparing_questions([asked], state) == (["q"] if compares else [])


def test_a_batch_abstains_state_by_state_and_show_names_the_cause(tiny_server):
    questions = noul("The amount is over 500.") | {"r": noul("It ends after the upgrade.")["q"]}
    body = {"model": "duo", "questions": questions}
    results = tiny_server.post("/api/decide/batch", body | {"states": [{"amount": 7}, TICKET]})
    reasons = [each["answers"]["q"].get("abstain") for each in results.json["results"]]
    assert reasons == ["unanswerable", None]
    assert list(tiny_server.post("/api/show", body).json["unanswerable"]) == ["q"]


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
    state = f"{TICKET} It was $720."
    answers = tiny_server.decide("duo", state, QUESTIONS | noul(text))["answers"]
    assert answers.pop("q") == {"type": "noul", "noul": 0.5, "abstain": "unanswerable"}
    assert answers == tiny_server.decide("duo", state, QUESTIONS)["answers"]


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
    result = tiny_server.cli("run", "nli", *flags, stdin=f"text\n{TICKET} It was $720.\n<p></p>\n")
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
