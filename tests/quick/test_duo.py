"""Choices by similarity, `duo`'s shortlist, and the rewording of questions."""

import math

import pytest

import ollaya
from ollaya.backends.onnx.built_graph import BuiltGraph
from ollaya.core.calibration import softmax
from ollaya.layouts import wording
from ollaya.layouts.encoders import embedding
from ollaya.layouts.encoders.entailment.evidence import SecondLook
from ollaya.layouts.retired import first_wording
from ollaya.store.manifest import Kind
from tests.support import tiny
from tests.support.stores import QUESTIONS, TICKET, add_recipe, duo_recipe, router_recipe, store_at

LABELS = tiny.WORDS[18:38]


def choice(criteria):
    return {"q": {"type": "choice", "criteria": criteria}}


@pytest.mark.parametrize("model", ["duo", "encoder"])
def test_order_and_the_cache_change_nothing(tiny_root, model, monkeypatch):
    monkeypatch.setattr(embedding, "_KEPT_OPTIONS", 8)
    with ollaya.load(model, models=tiny_root / "models") as loaded:
        cold, *others = (
            loaded.decide(TICKET, choice(labels)) for labels in (LABELS, LABELS[::-1], LABELS)
        )
        layout = loaded._answerer._local.model.layout
    assert len(getattr(layout, "encoder", layout)._options) == 8
    assert min(cold.answers["q"].probabilities.values()) > 0
    for other in others:
        assert other.answers["q"].probabilities == pytest.approx(
            cold.answers["q"].probabilities, abs=1e-4
        )
        assert other.usage == cold.usage


def test_an_encoder_picks_the_option_that_repeats_the_state_and_answers_only_choices(tiny_server):
    answers = tiny_server.decide("encoder", "bug crash", choice([*LABELS, "bug_crash"]))["answers"]
    assert answers["q"]["choice"] == "bug_crash"
    reply = tiny_server.post(
        "/api/decide", {"model": "encoder", "state": "", "questions": QUESTIONS}
    )
    assert reply.issues == [(("questions", "anger", "score"), "value_error")]


def test_only_the_shortlist_is_judged_and_the_rest_go_to_the_judge_alone(tiny_server):
    def tokens(labels):
        return tiny_server.decide("duo", TICKET, choice(labels))["usage"]["input_tokens"]

    def logits(model):
        answers = tiny_server.decide(model, TICKET, QUESTIONS, extras=["logits"])["answers"]
        return answers["anger"]["logits"] + answers["refund"]["logits"]

    labels = [label for label in LABELS if label != "other"]
    assert tokens(labels[:4]) < tokens(labels[:5]) == tokens(labels)
    assert logits("duo") == pytest.approx(logits("nli"), abs=1e-4)


def test_of_many_options_only_those_within_reach_are_judged(store):
    labels = [label for label in LABELS if label != "other"]

    def decide(reach, state, labels):
        recipe = duo_recipe(store, "encoder", "nli")
        recipe.made[Kind.DECISION]["reach"] = reach
        recipe.made[Kind.DECISION]["judge"]["weights"]["choice"]["cosine"] = 10
        add_recipe(store, "narrowed", lambda: recipe)
        with ollaya.load("narrowed", models=store.root) as model:
            return model.decide(state, choice(labels))

    def tokens(*given):
        return decide(*given).usage.input_tokens

    settled = decide(0, labels[3], labels)
    assert settled.answers["q"].choice == labels[3]
    assert settled.usage.input_tokens == len(["[CLS]", labels[3], "[SEP]"])
    assert tokens(0, TICKET[:5], labels) < tokens(2, TICKET[:5], labels)
    # Few options, a catch-all, and a state that names several options.
    for state, own in (labels[3], labels[:10]), (labels[3], [*labels, "other"]):
        assert tokens(0, state, own) == tokens(None, state, own)
    several = " ".join(labels)
    assert tokens(0, several, labels) == tokens(None, several, labels)


def test_a_second_wording_is_judged_only_for_levels_that_are_close(store):
    def decide(scale):
        recipe = duo_recipe(store, "encoder", "nli")
        if scale is not None:
            recipe.made[Kind.DECISION]["judge"]["weights"]["score_first_look"] = {"answer": scale}
        add_recipe(store, "looks", lambda: recipe)
        with ollaya.load("looks", models=store.root) as model:
            states = [TICKET, "bug", "plan help"]
            alone = [model.decide(state, asked) for state in states]
            assert [each.answers for each in model.decide_many(states, asked)] == [
                each.answers for each in alone
            ]
        return alone[0]

    asked = {"anger": {"type": "score", "criteria": ["is calm", "is urgent", "is angry"]}}
    both, all_close, clear = decide(None), decide(0), decide(1e6)
    assert all_close.usage == both.usage
    shares = both.scores["anger"].probabilities
    assert all_close.scores["anger"].probabilities == pytest.approx(shares, abs=1e-4)
    assert clear.usage.input_tokens < 0.6 * both.usage.input_tokens
    assert clear.scores["anger"].confidence == 1


def test_a_second_look_divides_only_the_share_of_the_close_options():
    first = [math.log(share) for share in (0.4, 0.1, 0.5)]
    logits = SecondLook(None, [0, 2]).revised(first, [math.log(2), 9.0, 0.0])
    assert softmax(logits) == pytest.approx([0.6, 0.1, 0.3])


def test_passages_are_kept_until_the_model_is_closed_and_change_nothing(tiny_root):
    state = " ".join(f"{word} {other} money bug crash." for word in LABELS for other in LABELS[:4])
    with ollaya.load("duo", models=tiny_root / "models") as loaded:
        cold, warm = (loaded.decide(state, QUESTIONS, overflow="select") for _ in range(2))
        kept = loaded._answerer._local.model.layout.encoder._passages
        assert kept
    assert (warm.answers, warm.usage) == (cold.answers, cold.usage)
    assert not kept


def test_priors_are_kept_between_requests_and_change_nothing(tiny_root, monkeypatch):
    rows = []
    run = BuiltGraph.run

    def counting(engine, passes, check):
        rows.append(sum(len(each.rows) for each in passes))
        return run(engine, passes, check)

    monkeypatch.setattr(BuiltGraph, "run", counting)
    with ollaya.load("nli", models=tiny_root / "models") as loaded:
        cold, warm = (loaded.decide(TICKET, QUESTIONS) for _ in range(2))
    hypotheses = rows[0]
    assert rows == [hypotheses, 3 * hypotheses, hypotheses]
    assert warm.answers == cold.answers
    assert warm.usage == cold.usage


def test_duo_shares_its_networks_graphs_and_travels_whole(store, start_server, tmp_path):
    assert len(list((store.root / "cache").glob("*/graph.onnx"))) == 8
    server = start_server()
    expected = server.decide("duo", TICKET, QUESTIONS)["answers"]
    assert len(server.runners) == 1
    server.cli("export", "duo", "-o", tmp_path / "duo.tar")
    for name in "duo", "nli", "encoder":
        server.delete(name)
    server.cli("import", tmp_path / "duo.tar")
    server.cli("prune")
    assert server.decide("duo", TICKET, QUESTIONS)["answers"] == expected


@pytest.mark.parametrize(
    ("state", "route"),
    [
        ("produto veio quebrado", "multilingual"),
        ("Paket defekt", "multilingual"),
        ("pacco rotto", "multilingual"),
        ("screen freezing", "english"),
        ("parcel damaged", "english"),
        ("Where is my order?", "english"),
        ("SKU-4471", "english"),
        ({"total": 42}, "english"),
    ],
)
def test_words_of_no_known_language_can_have_a_route_of_their_own(tiny_server, state, route):
    recipe = router_recipe("nli", "modern")
    recipe.made[Kind.ROUTER]["unknown_words"] = "multilingual"
    add_recipe(store_at(tiny_server.models), "unsure", lambda: recipe)
    assert tiny_server.decide("unsure", state, QUESTIONS)["routing"]["route"] == route


@pytest.mark.parametrize(
    ("asked", "claim"),
    [
        ("Is this text message spam?", "This text message is spam."),
        ("Is this a complaint?", "This is a complaint."),
        ("Is it urgent? Think of the deadline.", "It is urgent."),
        ("Does the customer want a refund?", "The customer wants a refund."),
        ("Does the customer request a refund?", "The customer requests a refund."),
        ("Does the reply fully satisfy them?", "The reply fully satisfies them."),
        ("does this involve transport?", "This involves transport."),
        ("Does this mention a rival?", "This mentions a rival."),
        ("Do they have an account?", "They have an account."),
        ("Has the user's card been lost?", "The user's card has been lost."),
        (
            "By the policy, is the requested action allowed?",
            "By the policy, the requested action is allowed.",
        ),
        ("The customer is angry.", "The customer is angry."),
        ("What is it?", "What is it?"),
        ("Is  ?", "Is  ?"),
    ],
)
def test_the_statements_that_stored_models_were_fitted_on(asked, claim):
    assert first_wording.statement(asked) == claim


def test_labels_and_descriptions():
    labels = "card_arrival", "cardArrival", "New York", "HR"
    assert list(map(wording.words, labels)) == ["card arrival", "card arrival", "New York", "HR"]
    assert list(map(wording.phrase, ["A bug.", "PIN codes", ""])) == ["a bug", "PIN codes", ""]
    assert wording.is_sentence("The customer wants a refund")
    assert not wording.is_sentence("The weather and the forecast")
    assert wording.is_catch_all("None_of_the_above")
    assert not wording.is_catch_all("other_bank")
