"""The starter on its real weights, through the server."""

import pytest

from ollaya.tuning import metrics
from tests.support import needles, real, tasks


@pytest.mark.parametrize(("task", "floor"), [("home", 0.85), ("intent", 0.93), ("topic", 0.77)])
def test_choices(server, task, floor):
    assert metrics.accuracy(tasks.outcomes(server, "duo:en", tasks.rows_of(task))) >= floor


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
