"""Labelling and teaching without labels, with the real encoder. `make verify` has whole runs."""

import json

import ollaya
from tests.support import pools, real


def test_a_hundred_labels_on_sixty_four_intents(tmp_path):
    pool = pools.public("hwu64")
    estimate = pools.label_rounds(pool, tmp_path / "labels.csv", 4)
    _, figures = pools.taught_figures(pool, tmp_path / "labels.csv")
    assert figures.accuracy >= 0.69
    assert estimate.interval[0] <= figures.accuracy <= estimate.interval[1]


def test_a_noul_is_learnt_from_its_words_alone():
    pool = pools.public("clickbait")
    report, figures = pools.taught_figures(
        pool._replace(path=pools.read_rows(pool.path)[:400]), None
    )
    assert figures.accuracy >= 0.8
    assert "model-labelled by duo:en" in json.dumps(report.warnings)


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
