"""Teaching with the real default encoder, on public labelled rows."""

import csv
import json

import pytest

import ollaya
from tests.support import pools, real
from tests.support.targets import missed

ENCODER = "minilm:l6-int8"
MEASURED = {}
PARTS = "train10", "test"


def run(server, *arguments):
    return json.loads(server.cli(*arguments, "--format", "json").stdout)


def teach_intents(server, task, *more):
    data = real.shared(f"intents/{task}-train10.csv")
    return run(server, "teach", task, data, "--column", "text", "--label", "intent", *more)


def eval_intents(server, model, task, *more):
    return run(server, "eval", model, real.shared(f"intents/{task}-test.csv"), *more)


def figures_from_ten_rows(server, task):
    if task not in MEASURED:
        teach_intents(server, task)
        MEASURED[task] = eval_intents(server, task, task)["questions"]["intent"]
    return MEASURED[task]


@pytest.mark.parametrize(
    ("task", "target"),
    [("banking77", 0.87), pytest.param("hwu64", 0.835, marks=missed(0.8336, only_with_vnni=True))],
)
def test_ten_rows_a_class(server, task, target):
    assert figures_from_ten_rows(server, task)["accuracy"] >= target


@pytest.mark.parametrize(("task", "floor"), [("banking77", 0.865), ("hwu64", 0.83)])
def test_ten_rows_a_class_get_no_worse(server, task, floor):
    figures = figures_from_ten_rows(server, task)
    assert figures["accuracy"] >= floor
    assert figures["calibration_error"] <= 0.04
    assert figures["answered"] >= 0.89


def test_a_bank_declines_what_is_said_to_a_home_assistant(server):
    taught = teach_intents(server, "banking77")
    assert taught["quick_share"] >= 0.35
    assert (taught["encoder"], taught["base"]) == (ENCODER, None)
    outside = eval_intents(server, "banking77", "hwu64", "--out-of-scope")["out_of_scope"]
    # int8 moves this a little between CPUs. `make verify` has the target.
    assert outside["intent"]["declined"] >= 0.97


def test_a_bank_declines_intents_that_it_was_not_taught():
    rows, test = (pools.read_rows(real.shared(f"intents/banking77-{n}.csv")) for n in PARTS)
    left_out = sorted({row["intent"] for row in rows})[::4]
    taught = [row for row in rows if row["intent"] not in left_out]
    ollaya.teach("partial", taught, label="intent", models=pools.models())
    report = ollaya.evaluate("partial", test, out_of_scope=True, models=pools.models())
    assert report.questions["intent"].answered >= 0.92
    assert report.details["out_of_scope"]["intent"]["declined"] >= 0.42


def test_a_stored_precision_holds_on_new_rows(server):
    # In fp32, which gives the same figure on every CPU.
    teach_intents(server, "hwu64", "--precision", "0.95", "--encoder", "minilm")
    figures = eval_intents(server, "hwu64", "hwu64")["questions"]["intent"]
    assert figures["answered_accuracy"] == pytest.approx(0.95, abs=0.02)
    assert figures["answered"] >= 0.6


@pytest.mark.parametrize(
    ("task", "more", "floor"),
    [("spam", [], 0.93), ("topic", [], 0.84), ("sentiment", ["--base", "duo:en"], 0.58)],
)
@pytest.mark.slow
def test_cross_validated(server, task, more, floor):
    result = run(server, "teach", "taught", real.shared(f"eval/{task}.jsonl"), *more)
    assert result["questions"][task]["accuracy"] >= floor
    assert result["warnings"] == []


def test_another_language_warns_until_the_encoder_reads_it(server):
    data = real.shared("eval/topic-ru.jsonl")
    english = run(server, "teach", "taught", data)
    assert "minilm:multilingual" in english["warnings"][0]
    suited = run(server, "teach", "taught", data, "--encoder", "minilm:multilingual-int8")
    assert not any("English" in warning for warning in suited["warnings"])
    assert suited["questions"]["topic"]["accuracy"] >= 0.7


def test_swapped_labels_are_found():
    with real.shared("intents/hwu64-train10.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    swapped = range(0, 320, 16)
    for place in swapped:
        rows[place]["intent"] = rows[place + 320]["intent"]
    report = ollaya.teach("taught", rows, label="intent", encoder=ENCODER, models=pools.models())
    listed = {doubt["row"] for doubt in report.questions["intent"].doubtful_labels}
    assert len(listed & {f"row {place}" for place in swapped}) >= 13
    assert len(listed) <= 64


def test_a_batch_has_exactly_the_answers_of_single_requests(server):
    teach_intents(server, "banking77")
    with real.shared("intents/banking77-test.csv").open(encoding="utf-8") as file:
        states = [row["text"] for row in csv.DictReader(file)][::8]
    results = server.post("/api/decide/batch", {"model": "banking77", "states": states}).json
    alone = [server.decide("banking77", state)["answers"] for state in states]
    assert [result["answers"] for result in results["results"]] == alone


@pytest.mark.parametrize("encoder", [None, ENCODER])
def test_a_negated_request_is_not_taken_for_the_request(encoder):
    wanted = ["Delete my photos.", "Please erase my data.", "Wipe the backup.", "Remove my files."]
    wanted += ["I want everything deleted.", "Delete the old album today.", "Clear my history."]
    others = ["How much is storage?", "Can I share an album?", "Where is the app?", "Thank you!"]
    others += ["Upload these photos.", "Is there a family plan?", "Restore my backup."]
    rows = [{"text": text, "delete": text in wanted} for text in [*wanted, *others]]
    models = real.library_store(ENCODER).root
    given = {"column": "text", "label": "delete", "encoder": encoder, "models": models}
    ollaya.teach("negation", rows, **given)
    with ollaya.load("negation", models=models) as model:
        plain = model.decide("Please delete my data.").nouls["delete"]
        assert plain.abstain is None
        assert plain.noul > 0.8
        for text in "Please do not delete my data.", "Never erase my files!":
            negated = model.decide(text).nouls["delete"]
            assert negated.abstain == "out_of_scope" or negated.noul < 0.5
            assert negated.noul < 0.55
