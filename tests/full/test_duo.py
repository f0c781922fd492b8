"""The starter on its real weights, through the server."""

import pytest

from ollaya.tuning import metrics
from tests.support import real, tasks

# Invented sentences, each with a noul that is true of it. Their labels are model-labelled.
HIDDEN = {
    "Please close my account at the end of the month.": "The writer wants to close their account.",
    "I would like my money back for this order.": "The customer asks for a refund.",
    "The app crashes every time I open it.": "Does the writer report a software problem?",
    "If this is not fixed, my lawyer will be in touch.": "The writer threatens legal action.",
    "Could we move our meeting to Thursday afternoon?": "Someone wants to reschedule a meeting.",
    "I forgot my password and cannot sign in.": "The writer cannot log in.",
    "My parcel still has not arrived.": "A delivery is late.",
    "I am severely allergic to peanuts.": "Does the writer have an allergy?",
    "Please take me off your mailing list.": "The writer wants to unsubscribe.",
    "I have moved, so please update my address.": "The customer has a new address.",
}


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
    def is_true(state, asked):
        body = {
            "model": "duo:en",
            "state": state,
            "questions": {"q": {"type": "noul", "instructions": asked}},
        }
        return server.post("/v1/systemone", body).json["answers"]["q"]["noul"] > 0.5

    cases = list(enumerate(list(HIDDEN.items()) * 4))
    found = [is_true(tasks.unrelated_text(seed, text), asked) for seed, (text, asked) in cases]
    alarms = [is_true(tasks.unrelated_text(seed), asked) for seed, (_, asked) in cases]
    print(f"found {sum(found)}, false alarms {sum(alarms)}, of {len(cases)}")
    assert sum(found) >= 0.85 * len(cases)
    assert sum(alarms) <= 0.05 * len(cases)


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
