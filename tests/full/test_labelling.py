"""Labelling and teaching without labels, with the real encoder. `make verify` has whole runs."""

import pytest

import ollaya
from tests.support import pools, real


def test_a_hundred_labels_on_sixty_four_intents(tmp_path):
    pool = pools.public("hwu64")
    estimate = pools.label_rounds(pool, tmp_path / "labels.csv", 4)
    _, figures = pools.taught_figures(pool, tmp_path / "labels.csv")
    assert figures.accuracy >= 0.69
    assert estimate.interval[0] <= figures.accuracy <= estimate.interval[1]


def test_with_no_labels_the_model_is_the_starter():
    pool = pools.public("clickbait")
    given = {"column": "text", "questions": pool.questions, "models": pools.models()}
    report = ollaya.teach("pool", unlabelled=pools.read_rows(pool.path)[:200], **given)
    assert report.details["base"] == "duo:en"
    states = [row["text"] for row in pools.read_rows(pool.test)[:30]]
    answers = {}
    for name in "pool", "duo:en":
        with ollaya.load(name, models=pools.models()) as model:
            answers[name] = [d.nouls["label"] for d in model.decide_many(states, pool.questions)]
    pairs = [pair for pair in zip(*answers.values(), strict=True) if not pair[0].abstain]
    assert len(pairs) >= 25
    assert [own.noul for own, _ in pairs] == pytest.approx([s.noul for _, s in pairs], abs=2e-4)


def test_labelling_starts_from_the_starter(tmp_path):
    pool = pools.public("clickbait")
    rows = pools.read_rows(pool.path)[:300]
    given = {"column": "text", "questions": pool.questions, "models": pools.models()}
    labelling = ollaya.label(rows, tmp_path / "labels.csv", **given)
    first = labelling.next(55)
    assert sum(row.guesses["label"][0] == pool.hidden[row.state] for row in first) >= 40
    for row in first:
        labelling.answer(row, "label", pool.hidden[row.state])
    assert labelling.estimates()["label"].accuracy >= 0.8


def test_corrections_take_hold_and_the_rest_stays():
    given = {"column": "text", "label": "intent", "models": pools.models()}
    first, test = (
        pools.read_rows(real.shared(f"intents/hwu64-{part}.csv")) for part in ("train10", "test")
    )
    ollaya.teach("corrected", first, **given)
    with ollaya.load("corrected", models=pools.models()) as model:
        answers = model.decide_many(row["text"] for row in test[::5])
        wrong = [
            row
            for row, each in zip(test[::5], answers, strict=True)
            if each.choices["intent"].choice != row["intent"]
        ]
    figures = ollaya.teach("corrected", wrong[:12], add=True, **given).details["added"][
        "questions"
    ]["intent"]
    assert figures["corrected"] == 12
    assert len(figures["still_wrong"]) <= 2
    assert figures["earlier_rows"]["after"] >= figures["earlier_rows"]["before"] - 0.02
