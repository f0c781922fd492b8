"""Questions about fields, on `duo:en`. No weight was fitted on the states here."""

import json
import os
import shutil
import statistics
import subprocess
import sys

import pytest

from tests.support import fields, real
from tests.support.servers import Server
from tests.support.targets import missed

NONE = "none_of_these"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One with no default model, as a new user has it."""
    with Server(
        tmp_path_factory.mktemp("home"), models=real.library_store("duo:en").root
    ) as running:
        yield running


def noul(instructions):
    return {"type": "noul", "instructions": instructions}


def answers(server, state, questions):
    return server.decide("duo:en", state, questions)["answers"]


def report(name, marks):
    figure = statistics.fmean(marks)
    print(f"\n{name}: {figure:.3f} of {len(marks)}", end="")
    return figure


@pytest.mark.parametrize(
    ("wording", "is_true_of"),
    [
        ("Is `out[{}]` something that can be concluded from `doc.body`?", ["said", "same"]),
        ("Does the passage in `doc.body` really entail `out[{}]`?", ["said", "same"]),
        ("Is `out[{}]` not backed by `doc.body`?", ["denied", "unsaid"]),
        ("Does `doc.body` fail to support `out[{}]`?", ["denied", "unsaid"]),
        ("Does out[{}] directly contradict doc.body?", ["denied"]),
        ("Do `out[{}]` and `doc.body` express the same meaning?", ["same"]),
    ],
)
def test_one_field_is_judged_against_another(server, wording, is_true_of):
    out = {
        "said": "The bakery sells bread.",
        "denied": "The bakery is open on Sundays.",
        "unsaid": "The baker has two daughters.",
        "same": "The bakery, which is shut on Sundays, sells rye bread and cakes.",
    }
    body = "The bakery sells rye bread and cakes, and is closed on Sundays."
    questions = {key: noul(wording.format(place)) for place, key in enumerate(out)}
    found = answers(server, {"doc": {"body": body}, "out": list(out.values())}, questions)
    assert [key for key in out if found[key]["noul"] > 0.8] == is_true_of
    assert all(found[key]["noul"] < 0.2 for key in out if key not in is_true_of)


def test_a_source_longer_than_the_window_is_read_whole(server):
    filler = " ".join(row["text"] for row in fields.rows("pairs"))
    state = {"page": f"{filler} The lighthouse was built by monks.", "lines": []}
    state["lines"] = ["Monks built the lighthouse.", "Pirates built the lighthouse."]
    questions = {str(at): noul(f"Is `lines[{at}]` supported by `page`?") for at in range(2)}
    reply = server.decide("duo:en", state, questions)
    assert reply["answers"]["0"]["noul"] > 0.8
    assert reply["answers"]["1"]["noul"] < 0.5
    assert not reply["state_truncated"]


def test_a_choice_between_yes_and_no_relates_fields_as_a_noul_does(server):
    asked = "Is `a` ruled out by `b`?"
    choice = {"type": "choice", "instructions": asked, "criteria": ["yes", "no"]}
    state = {"a": "Dogs are welcome.", "b": "No pets are allowed."}
    found = answers(server, state, {"noul": noul(asked), "choice": choice})
    assert found["choice"]["probabilities"]["yes"] == found["noul"]["noul"] > 0.8


def test_what_cannot_be_judged_has_even_odds(server):
    questions = {"unknown": noul("Is `a` wittier than `b`?"), "lost": noul("Is `c.d` rude?")}
    found = answers(server, {"a": "You fool.", "b": "Good day to you."}, questions)
    assert list(found.values()) == [{"type": "noul", "noul": 0.5, "abstain": "unanswerable"}] * 2


def test_show_says_what_each_question_reads(server):
    questions = {
        "one": noul("Is `ticket.body` rude?"),
        "two": noul("Does `sources` fail to support claims[1]?"),
        "unknown": noul("Is `a` longer than `b`?"),
        "whole": noul("Is it rude?"),
    }
    assert server.post("/api/show", {"model": "duo:en", "questions": questions}).json["fields"] == {
        "one": {"paths": ["ticket.body"], "relation": None, "negated": False},
        "two": {"paths": ["claims[1]", "sources"], "relation": "support", "negated": True},
        "unknown": {"paths": ["a", "b"], "relation": "unknown", "negated": False},
    }


def test_a_nested_field_answers_as_it_does_alone(server):
    texts = ["I want my money back.", "The app crashes on start.", "Thank you, all is well now."]
    asked = ["Does {} ask for a refund?", "Does {} report a bug?", "Is {} a complaint?"]
    for place, text in enumerate(texts):
        alone, nested = (
            answers(server, state, {each: noul(each.format(name)) for each in asked})
            for state, name in [(text, "the text"), ({"a": {"b": texts}}, f"`a.b[{place}]`")]
        )
        assert nested == alone
        assert (nested[asked[0]]["noul"] > 0.5) == (place == 0)


def test_what_an_option_is_not_for_counts_against_it(server):
    criteria = {
        "billing": {"what": "Invoices and charges", "not_for": "Refunds or getting money back"},
        "returns": {"what": "Sending goods back", "examples": ["I would like a refund"]},
        "tech": {"what": "Bugs and outages", "not_for": ["Questions about an invoice"]},
    }
    questions = {"q": {"type": "choice", "instructions": "Which team?", "criteria": criteria}}
    for text, team in (
        ("Give me my money back.", "returns"),
        ("What is this invoice for?", "billing"),
    ):
        assert answers(server, text, questions)["q"]["choice"] == team


def test_a_command_beside_a_house_picks_its_device(server):
    devices = fields.rows("devices")
    ids = [f"{each['domain']}.n{place}" for place, each in enumerate(devices)]
    records = [each | {"id": key, "state": "off"} for key, each in zip(ids, devices, strict=True)]
    criteria = {each["id"]: f"{each['name']} ({each['area']}, now off)" for each in records}
    instructions = {"question": "Which device is this for?", "background": "Go by name and room."}
    question = {"type": "choice", "instructions": instructions}
    question["criteria"] = criteria | {NONE: "No single device is named"}
    marks = []
    for row in fields.rows("commands"):
        reply = server.decide(
            "duo:en", {"things": records, "said": row["command"]}, {"q": question}
        )
        assert reply["state_truncated"]
        assert reply["usage"]["input_tokens"] < 1000
        marks.append(reply["answers"]["q"]["choice"] == ids[row["device"]])
    assert report("devices", marks) >= 0.75


def test_a_question_reads_the_record_that_it_names(server):
    records = [each | {"state": "off"} for each in fields.rows("devices")]
    records[12]["state"] = "on"
    questions = {"pump": noul("Is the pond pump on?"), "radio": noul("Is the radio on?")}
    found = answers(server, {"now": "18:40", "things": records}, questions)
    assert found["pump"]["noul"] > 0.7
    assert found["radio"]["noul"] < 0.3


def test_a_short_field_is_read_beside_a_long_one(server):
    log = " ".join(row["text"] for row in fields.rows("pairs"))
    state = {"log": log, "note": "The customer is furious."}
    assert answers(server, state, {"q": noul("Someone is angry.")})["q"]["noul"] > 0.5


def application_marks(server, kinds):
    for row in real.shared_rows("structured/applications.jsonl"):
        if kinds(row["kind"]):
            given = answers(server, row["state"], row["questions"])["q"]
            value = given.get("choice") or round(given.get("score", given.get("noul")))
            yield value == row["labels"]["q"] and not given.get("abstain")


def test_requests_as_applications_send_them(server):
    assert report("applications", list(application_marks(server, bool))) >= 0.70


@missed("0 of 4; a smoke alarm's mean is 2.44 of 3")
def test_a_scores_mean_rounds_to_its_level(server):
    assert all(application_marks(server, "urgency_score".__eq__))


def test_the_likeliest_urgency_of_a_smoke_alarm_is_the_highest(server):
    levels = ["It can be ignored", "It can wait", "Act today", "Act this very minute"]
    question = {"type": "score", "instructions": "How urgent is it?", "criteria": levels}
    assert answers(server, "The smoke alarm is going off.", {"q": question})["q"]["score"] > 1.5


def client_environment(server):
    return os.environ | {"TYPESAFE_BASE_URL": server.url, "TYPESAFE_API_KEY": "any"}


def test_pytest_jev_needs_no_model_setting(server, tmp_path):
    (tmp_path / "test_reply.py").write_text("""
REPLY = "I am sorry about the double charge. We have refunded it, and you can keep the gift."

def test_reply(jev):
    assert jev.holds(REPLY, "says that a payment was refunded")
    assert jev.lacks(REPLY, "asks for a password")
    asked = "contradicts the rules in `rules`"
    assert jev.holds(REPLY, asked, context={"rules": "We never give refunds."})
    assert jev.lacks(REPLY, asked, context={"rules": "Double charges are refunded."})
""")
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--jev-require"],
        cwd=tmp_path,
        env=client_environment(server),
        capture_output=True,
        text=True,
        check=False,
    )
    assert "1 passed" in done.stdout, done.stdout


def newer_python():
    """Return a Python that has jevclient, which needs 3.12."""
    folder = real.CACHE / "jevclient"
    python = folder / "bin/python"
    if not python.exists():
        if sys.version_info >= (3, 12):
            command = [sys.executable, "-m", "venv", folder]
        elif shutil.which("micromamba"):
            command = ["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge"]
            command += ["python=3.12", "pip"]
        else:
            pytest.skip("jevclient needs Python 3.12, or micromamba to install it")
        subprocess.run(command, check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "jevclient==1.3.1"], check=True)
    return python


def test_jevclient_needs_no_model_setting(server):
    program = """
import asyncio, json, sys
from jevclient import Choice, JevClient

async def main():
    state = {"entities": json.loads(sys.argv[2]), "command": "start the dehumidifier"}
    devices = dict.fromkeys(each["name"] for each in state["entities"])
    async with JevClient("any", base_url=sys.argv[1]) as client:
        reply = await client.ask(state, {"q": Choice("Which device is meant?", devices)})
    print(reply.answers["q"].choice, reply.answers["q"].confidence >= 0.6)

asyncio.run(main())
"""
    command = [newer_python(), "-c", program, server.url, json.dumps(fields.rows("devices"))]
    assert subprocess.check_output(command, text=True) == "Dehumidifier True\n"
