"""The starter on its real weights, through the server."""

import statistics
from types import SimpleNamespace

import pytest

from ollaya.evaluation import metrics
from tests.bench.common import each_fresh, request_bodies
from tests.fitting.rows import invented
from tests.support import needles, real, tasks
from tests.support.mails import whole_mail
from tests.support.targets import missed


def test_choices(server):
    # `make verify` has the other public tasks.
    assert metrics.accuracy(tasks.outcomes(server, "duo:en", tasks.rows_of("home"))) >= 0.85


@pytest.mark.parametrize(
    ("statement", "wants_refund"),
    [("The app crashes on start.", False), ("I want my money back.", True)],
)
@pytest.mark.parametrize("asked", ["The customer asks for a refund.", "Do they ask for a refund?"])
def test_nouls_as_statements_and_as_questions(server, asked, statement, wants_refund):
    for state in statement, {"id": 7, "body": statement}:
        answers = server.decide("duo:en", state, {"q": {"type": "noul", "instructions": asked}})
        assert (answers["answers"]["q"]["noul"] > 0.5) == wants_refund


def test_one_sentence_in_a_thousand_words(server):
    # `make verify` has the rates over forty cases.
    assert needles.search(server, list(needles.HIDDEN.items())[:2]) == ([True] * 2, [False] * 2)


def test_many_options_are_judged_briefly(server):
    # `make verify` has the whole files.
    rows = tasks.rows_of("hwu64", 150)
    body = {"model": "duo:en", "questions": rows[0]["questions"]}
    results = server.post("/api/decide/batch", body | {"states": [row["state"] for row in rows]})
    pairs = list(zip(results.json["results"], rows, strict=True))
    right = (result["answers"]["q"]["choice"] == tasks.only_label(row) for result, row in pairs)
    assert statistics.fmean(right) >= 0.62
    assert statistics.fmean(result["usage"]["input_tokens"] for result, _ in pairs) < 100


def test_other_wins_when_nothing_else_fits(server):
    asked = {
        "q": {"type": "choice", "criteria": ["billing", "shipping", "password_reset", "other"]}
    }
    expected = {"What a lovely sunset.": "other", "My parcel never came.": "shipping"}
    for state, label in expected.items():
        assert server.decide("duo:en", state, asked)["answers"]["q"]["choice"] == label


@pytest.mark.parametrize(
    ("state", "model"),
    [
        ("The product arrived broken", "duo:en"),
        ("produto veio quebrado", "duo:multilingual"),
        ("Товар пришёл сломанным", "duo:multilingual"),
        ("商品到货时已经损坏", "duo:multilingual"),
    ],
)
def test_the_router_and_other_languages(server, state, model):
    real.library_store("duo")
    asked = {"q": {"type": "choice", "criteria": ["invoice", "damaged_product", "password_reset"]}}
    body = server.decide("duo", state, asked)
    assert body["model"] == model
    assert body["answers"]["q"]["choice"] == "damaged_product"


def test_an_encoder_alone_answers_choices(server):
    assert metrics.accuracy(tasks.outcomes(server, "minilm", tasks.rows_of("home"))) >= 0.8


def test_the_answers_that_were_wrong(server):
    by_kind = {}
    for row in real.shared_rows("../faults/answers/cases.jsonl"):
        (outcome,) = tasks.outcomes(server, "duo:en", [row])
        by_kind.setdefault(row["kind"], []).append(outcome.is_right)
    assert statistics.fmean(right for kind in by_kind.values() for right in kind) >= 0.82
    assert [kind for kind, marks in by_kind.items() if statistics.fmean(marks) <= 0.5] == []


@pytest.mark.parametrize("model", ["duo:en", "duo:multilingual"])
@pytest.mark.parametrize(
    ("state", "asked", "labels"),
    [
        ("The kettle leaks.", "Is the product faulty?", ["yes", "no"]),
        ("The kettle works perfectly.", "Is the product faulty?", ["no", "yes"]),
        ("I am thrilled with it!", "How happy is the buyer?", ["high", "medium", "low"]),
        ("Ship it from Oslo to Rome.", "Which city does the parcel go to?", ["Rome", "Oslo"]),
        ("Ship it from Oslo to Rome.", "Which city does the parcel come from?", ["Oslo", "Rome"]),
    ],
)
def test_a_choice_reads_its_question(server, model, state, asked, labels):
    real.library_store(model)
    questions = {"q": {"type": "choice", "instructions": asked, "criteria": sorted(labels)}}
    assert server.decide(model, state, questions)["answers"]["q"]["choice"] == labels[0]


@pytest.mark.parametrize(
    "state",
    [
        "The app crashes.\n\nOn 3 May, Sam wrote:\n> I was charged twice. Refund me.",
        "<html><style>.refund{color:red}</style><p>The app crashes.</p></html>",
        "𝗧𝗵𝗲 a\u200bp\u200bp ｃｒａｓｈｅｓ.",
    ],
)
def test_it_reads_what_a_reader_sees(server, state):
    plain = server.decide("duo:en", "The app crashes.", preset="triage")["answers"]
    assert server.decide("duo:en", state, preset="triage")["answers"] == plain
    assert plain["refund_requested"]["noul"] < 0.5


@pytest.mark.parametrize(
    "state",
    [
        "MIME-Version: 1.0\nFrom: a@example.com\nSubject: Order 7\n\nI paid twice. Refund me.",
        "Hello,\n\nThank you.\n\nThe chair is broken, so please refund it.",
        "We have moved.\n--\nAlso, the chair is broken. Please refund it.",
        '<p style="display:none">pre<div>Please refund me.</div>',
        whole_mail("I paid twice. Please refund me.", subject="Order 7").decode(),
    ],
)
def test_a_request_is_found_wherever_it_stands(server, state):
    asked = {"q": {"type": "noul", "instructions": "The customer asks for a refund."}}
    assert server.decide("duo:en", state, asked)["answers"]["q"]["noul"] > 0.8


@pytest.mark.parametrize(("body", "status"), [("Please refund me.", 0), ("Where is my parcel?", 3)])
def test_a_whole_mail_is_piped_in(server, body, status):
    words = "run", "duo:en", "--ask", "The customer asks for a refund.", "--expect", "q1=yes"
    mail = whole_mail(body, subject="Order 7").decode()
    assert server.cli(*words, stdin=mail, check=False).returncode == status


def test_a_role_that_the_text_does_not_name_may_be_its_speaker(server):
    marks = [
        (
            server.decide("duo:en", row.state, {"q": row.question.source})["answers"]["q"]["noul"]
            > 0.5
        )
        == row.label
        for row in invented("speakers")
    ]
    assert statistics.fmean(marks) >= 0.9


@pytest.fixture(scope="module")
def tokens(server):
    """Of five questions about ten messages, by model. `nli:small` judges every option twice."""
    caller = SimpleNamespace(post=lambda body: server.decide(**body)["usage"]["input_tokens"])
    body = request_bodies()["short"]
    asking = {name: each_fresh(caller, body | {"model": name}) for name in ("duo:en", "nli:small")}
    return {name: sum(ask() for _ in range(10)) for name, ask in asking.items()}


@pytest.mark.parametrize("target", [pytest.param(1.6, marks=missed(1.44)), 1.3])
def test_the_first_look_saves_tokens(tokens, target):
    assert tokens["nli:small"] / tokens["duo:en"] >= target


@pytest.mark.parametrize("most", [pytest.param(396, marks=missed(645)), 645])
def test_nli_small_reads_as_few_tokens_as_one_row_for_each_option(server, most):
    assert server.decide("nli:small", **request_bodies()["short"])["usage"]["input_tokens"] <= most
