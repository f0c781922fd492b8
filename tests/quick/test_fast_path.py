"""The fast path of taught models, on the tiny encoder. `tests/full` measures what it costs."""

import itertools

import numpy as np
import pytest

import ollaya
from ollaya.backends.onnx.session import Session
from ollaya.teaching.fitting.fast_path import Costs
from tests.support import tiny
from tests.support.stores import CUES, derive, ticket_rows, varied_rows

FRESH = varied_rows(60, seed=1)
# The network declines the oddest twentieth of its rows, and the gate must stop those too.
ODD_ROWS = [
    {"text": " ".join([word] * length), "team": team, "refund": team == "billing"}
    for word, length, team in zip(tiny.WORDS, itertools.cycle([1, 12]), itertools.cycle(CUES))
]
ROWS = [*varied_rows(600), *ODD_ROWS]


@pytest.fixture
def teach(store):
    def teach(rows, name="taught", **options):
        options = {"column": "text", "label": ["team", "refund"], "encoder": "encoder"} | options
        return ollaya.teach(name, rows, models=store.root, **options).details["quick_share"]

    return teach


@pytest.fixture
def sent_on(monkeypatch):
    """The number of rows in each run of a network."""
    counts, run = [], Session.run

    def counting(session, outputs, feeds, **options):
        counts.append(len(feeds["slots"]))
        return run(session, outputs, feeds, **options)

    monkeypatch.setattr(Session, "run", counting)
    return counts


def test_clear_states_skip_the_network_and_are_answered_as_alone(teach, store, sent_on):
    share = teach(ROWS)
    assert share > 0.3
    states = [row["text"] for row in FRESH]
    with ollaya.load("taught", models=store.root) as model:
        sent_on.clear()
        together = list(model.decide_many(states, extras=["logits"]))
        assert 1 - sum(sent_on) / len(states) == pytest.approx(share, abs=0.2)
        alone = [model.decide(state, extras=["logits"]) for state in states]
    assert [each.answers["team"].choice for each in together] == [row["team"] for row in FRESH]
    assert [(each.answers, each.usage) for each in together] == [
        (each.answers, each.usage) for each in alone
    ]
    assert {each.usage.input_tokens for each in together} == {9}


def test_what_always_goes_to_the_network(teach, store, sent_on):
    teach(rows := ROWS)
    with ollaya.load("taught", models=store.root) as model:

        def is_fast(state):
            sent_on.clear()
            model.decide(state)
            return not sent_on

        clear = [row["text"] for row in FRESH if is_fast(row["text"])]
        assert clear
        for state in clear:
            assert not is_fast(f"{state} {state}")
            assert not is_fast("not " + state.rpartition(" ")[0])
        assert not any(is_fast(row["text"]) for row in rows[:30])
        assert not is_fast("A B C D E F")


def test_an_answer_does_not_depend_on_the_other_questions(teach, store):
    teach(ROWS)
    derive(store, "cascade", "taught", fallback="nli")
    team = {"team": {"type": "choice", "criteria": ["technical", "other", "billing"]}}
    unknown = {"bug": {"type": "noul", "instructions": "it is a bug"}}
    states = [row["text"] for row in FRESH]

    def shares(name, questions):
        with ollaya.load(name, models=store.root) as model:
            answers = (each.answers["team"] for each in model.decide_many(states, questions))
            return [each.probabilities for each in answers]

    with ollaya.load("taught", models=store.root) as model:
        states = [state for state in states if not model.decide(state).answers["team"].abstain]
    assert shares("taught", None) == shares("taught", team) == shares("cascade", team | unknown)


def test_there_is_none_where_the_rows_do_not_show_that_it_is_as_good(teach):
    assert teach(ticket_rows()) == 0
    assert teach(ROWS, precision=0.9) == 0
    long = [row | {"text": row["text"] * 40, "team": "long"} for row in varied_rows(12, seed=2)]
    assert teach([*ROWS, *long]) == 0
    # The rows that a random network finds unusual here are clear by their words.
    assert teach(varied_rows(600)) == 0


@pytest.mark.parametrize(
    ("wrong", "mended", "log_loss", "declines", "is_allowed"),
    [
        (0, 0, 0, 0, True),
        (4, 3, 0.01, 4, True),
        (4, 0, 0, 0, False),
        # As many are mended as are lost, but that could be chance.
        (20, 20, 0, 0, False),
        (0, 0, 0.03, 0, False),
        (0, 0, 0, 6, False),
    ],
)
def test_what_it_may_cost_on_a_thousand_rows(wrong, mended, log_loss, declines, is_allowed):
    lines, lost = np.arange(1000), np.zeros(1000)
    lost[100 : 100 + wrong], lost[200 : 200 + mended] = 1, -1
    costs = Costs(lines, lost, np.full(1000, log_loss), lines < 50)
    assert costs.allow((lines < declines) | (lines >= 50)) is is_allowed


def test_added_rows_keep_it(teach):
    more = varied_rows(100, seed=3)
    rows = [*ROWS, *more]
    teach(ROWS)
    assert teach(more, add=True) == pytest.approx(teach(rows, "whole"), abs=0.1)
    assert teach(rows[:10], add=True) > 0.3
