"""Numbers as features of a taught model, on the tiny encoder, which cannot read them itself."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ollaya
from ollaya.layouts.taught.numbers import features_of
from tests.support import pools
from tests.support.stores import readings, ticket_rows

COOL = {"celsius": -20, "humidity": 40, "battery": 50}


@pytest.fixture
def teach(store):
    def teach(rows, **options):
        options = {"label": "alert", "encoder": "encoder", "models": store.root} | options
        return ollaya.teach("taught", rows, **options)

    return teach


@pytest.fixture
def alerts(store):
    def alerts(*states):
        with ollaya.load("taught", models=store.root) as model:
            together = [each.nouls["alert"] for each in model.decide_many(states)]
            assert together == [model.decide(state).nouls["alert"] for state in states]
            return together

    return alerts


def as_sentence(row):
    text = f"freezer at {row['celsius']} °C, humidity {row['humidity']}%, battery {row['battery']}"
    return {"text": text, "alert": row["alert"]}


@pytest.mark.parametrize("form", ["json", "csv", "sentence"])
def test_two_thresholds_on_three_readings(teach, store, tmp_path, form):
    rows, fresh = readings(150), readings(500, seed=1)
    if form == "csv":
        pools.write_rows(tmp_path / "rows.csv", rows)
        rows = tmp_path / "rows.csv"
    elif form == "sentence":
        rows, fresh = (list(map(as_sentence, each)) for each in (rows, fresh))
    report = teach(rows)
    assert [e["readers"] for e in report.details["readers"] if e["is_chosen"]] == [["numbers"]]
    assert not [each for each in report.warnings if "near-copies" in each]
    figures = ollaya.evaluate("taught", fresh, models=store.root).questions["alert"]
    print(form, figures.accuracy)
    assert figures.accuracy >= 0.95
    assert report.questions["alert"].accuracy == pytest.approx(figures.accuracy, abs=0.04)


def test_a_value_far_outside_or_missing_is_declined(teach, alerts):
    teach(readings(150))
    cool, warm, thawed, silent, full = alerts(
        COOL,
        COOL | {"celsius": "-7,5"},
        COOL | {"celsius": 25},
        {"humidity": 40, "battery": 50},
        COOL | {"battery": 9000, "time": "2031-01-01"},
    )
    assert (cool.abstain, warm.abstain, full.abstain) == (None, None, None)
    assert max(cool.noul, full.noul) < 0.1
    assert warm.noul > 0.9
    assert thawed.abstain == silent.abstain == "out_of_scope"
    assert 0.5 < thawed.noul <= 0.525


def test_a_threshold_may_depend_on_a_word_or_a_boolean(teach, alerts):
    rows = [
        {"device": device, "celsius": heat, "door": door, "alert": door or heat > most}
        for device, most in (("freezer", -10), ("fridge", 8))
        for heat in range(-24, 20)
        for door in (False, *[True] * (heat % 4 == 0))
    ]
    teach(rows)
    state = {"celsius": 2.5, "door": "FALSE"}
    found = alerts(*(state | {"device": each} for each in ("Freezer", "fridge")))
    (opened,) = alerts({"device": "fridge", "celsius": 2.5, "door": True})
    assert [each.noul > 0.5 for each in (*found, opened)] == [True, False, True]


def test_added_rows_move_a_threshold(teach, alerts):
    teach([row for row in readings(200) if not -16 < row["celsius"] < -12])
    between = [COOL | {"celsius": -16 + n / 10, "battery": n, "alert": True} for n in range(1, 20)]
    assert alerts(COOL | {"celsius": -15})[0].noul < 0.5
    teach(between, add=True)
    assert alerts(COOL | {"celsius": -15})[0].noul > 0.5


def test_numbers_that_say_nothing_are_not_read(teach):
    assert teach(ticket_rows(), label="refund", column="text").details["readers"][0]["readers"] == [
        "encoder:latest"
    ]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("-18.5°C", [-18.5]),
        ("+25 °C or −3", [25, -3]),
        ("1,250.75 and 12,5 and 0,125", [1250.75, 12.5, 0.125]),
        ("2031-01-05", [2031, 1, 5]),
        ("room B12 at .5", [0.5]),
        (1e-05, [1e-05]),
        (True, [1]),
    ],
)
def test_how_numbers_are_read(text, numbers):
    found = features_of({"a": text, "b": None})
    assert [value for key, value in found.items() if key.startswith("p")] == numbers


@given(st.text("0123456789.,-e+ ٣x", max_size=400))
def test_any_text_gives_finite_numbers(text):
    assert all(abs(value) <= 1e30 for value in features_of(text).values())
