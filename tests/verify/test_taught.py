"""The figures of taught models in docs/benchmarks.md."""

import csv

import pytest

import ollaya
from tests.support import real
from tests.support.pools import numbered_messages, write_rows
from tests.support.servers import OLLAYA, environment, peak_memory
from tests.support.stores import derive
from tests.support.targets import missed


def rows_of(name):
    with real.shared(f"intents/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def taught(rows, **options):
    """A function that measures the model that was taught these rows."""
    models = real.library_store().root
    report = ollaya.teach("verify", rows, label="intent", models=models, **options)
    print(f"\nquick share {report.details['quick_share']:.2f}", end="")
    return lambda rows: ollaya.evaluate("verify", rows, out_of_scope=True, models=models)


@pytest.mark.parametrize(
    ("encoder", "task", "floor"),
    [
        ("minilm:l6-int8", "banking77", 0.87),
        pytest.param("minilm:l6-int8", "hwu64", 0.835, marks=missed(0.8336, only_with_vnni=True)),
        ("minilm:l6-int8", "hwu64", 0.83),
        ("mpnet:base-int8", "banking77", 0.88),
        ("mpnet:base-int8", "hwu64", 0.85),
    ],
)
def test_ten_rows_a_class(encoder, task, floor):
    measure = taught(rows_of(f"{task}-train10"), encoder=encoder)
    figures = measure(rows_of(f"{task}-test")).questions["intent"]
    print(
        f"\n{encoder} {task}: {figures.accuracy:.4f} ({figures.calibration_error:.3f}), "
        f"answers {figures.answered:.3f} at {figures.answered_accuracy:.3f}"
    )
    assert figures.accuracy >= floor
    assert figures.calibration_error <= 0.04


@pytest.mark.parametrize(
    ("precision", "target"),
    [pytest.param(None, 0.98, marks=missed(0.9786)), (None, 0.975), (0.95, 0.98)],
)
def test_what_a_bank_declines(precision, target):
    rows, test = rows_of("banking77-train10"), rows_of("banking77-test")
    left_out = sorted({row["intent"] for row in rows})[::4]
    whole = taught(rows, precision=precision)
    own = whole(test).questions["intent"]
    elsewhere = whole(rows_of("hwu64-test")).details["out_of_scope"]["intent"]["declined"]
    partial = taught([row for row in rows if row["intent"] not in left_out], precision=precision)
    untaught = partial(test).details["out_of_scope"]["intent"]["declined"]
    print(
        f"\nprecision {precision}: answers {own.answered:.3f} at {own.answered_accuracy:.3f}; "
        f"declines {elsewhere:.3f} of HWU64 and {untaught:.3f} of {len(left_out)} untaught intents"
    )
    assert elsewhere >= target


@pytest.mark.parametrize("task", ["spam", "topic", "sentiment"])
def test_a_base_does_no_harm(task):
    rows, models = real.shared_rows(f"eval/{task}.jsonl"), real.library_store().root
    alone, based = (
        ollaya.teach("verify", rows, models=models, **readers).questions[task]
        for readers in ({"encoder": "minilm:l6-int8"}, {"base": "duo:en"})
    )
    print("\n", task, *(f"{f.accuracy:.3f} ({f.calibration_error:.2f})" for f in (alone, based)))
    assert based.accuracy >= alone.accuracy - 0.02


def test_a_cascade_keeps_the_larger_encoders_accuracy():
    """The threshold is the one that `eval` gives on HWU64, and the figures are BANKING77's."""
    store = real.library_store()

    def measure(task, threshold):
        for name, encoder in (
            ("verify:quick", "minilm:l6-int8"),
            ("verify:careful", "mpnet:base-int8"),
        ):
            rows = rows_of(f"{task}-train10")
            ollaya.teach(name, rows, label="intent", encoder=encoder, models=store.root)
        parameters = {"min_confidence": threshold}
        derive(store, "verify", "verify:quick", parameters=parameters, fallback="verify:careful")
        return ollaya.evaluate("verify", rows_of(f"{task}-test"), models=store.root)

    threshold = measure("hwu64", 0).details["cascade"]["threshold"]["min_confidence"]
    report = measure("banking77", threshold)
    cascade, accuracy = report.details["cascade"], report.questions["intent"].accuracy
    print(f"\nthreshold {threshold}: accuracy {accuracy:.4f}; {cascade}")
    assert accuracy >= cascade["threshold"]["fallback_accuracy"] - 0.005
    assert cascade["stages"][1]["share"] <= 0.35


def test_fifteen_thousand_rows_are_taught_within_900_mb(tmp_path):
    write_rows(tmp_path / "many.csv", numbered_messages(15_000))
    command = [*OLLAYA, "teach", "verify", tmp_path / "many.csv", "--label", "intent"]
    peak = peak_memory(command, env=environment(tmp_path, models=real.library_store().root))
    print(f"\n{peak / 1e6:.0f} MB")
    assert peak <= 900e6
