"""Accuracy on public labelled rows, and the built-in presets on model-labelled states."""

import json
import statistics

import pytest
from scipy.stats import binomtest
from sklearn import calibration as sk_calibration
from sklearn import metrics as sk

import ollaya
from ollaya.core.presets import built_in_presets
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowId
from ollaya.evaluation import metrics
from ollaya.evaluation.outcomes import ask, ask_stored
from ollaya.models.languages import route_by_script
from ollaya.pipeline.local import LocalModel
from ollaya.sources import library
from ollaya.store.progress import Progress
from tests.support import presets, real, tasks
from tests.support.real import DOUBLE_CHARGE


def test_the_starter_answers_most_preset_questions_and_is_right_on_other_rows():
    # `make verify` has the other presets, and the other models.
    with ollaya.load("duo:en", models=real.library_store("duo:en").root) as model:
        answered = presets.answered_on_other_rows(model, ["triage", "guard"])
    assert len(answered) >= 9
    assert statistics.fmean(each.recall for each in answered) >= 0.7


@pytest.mark.slow
def test_int8_keeps_the_answers_on_real_weights():
    store = real.library_store("nli:small", "nli:small-int8")
    states = [row["state"] for row in presets.rows_of("triage", "checking")]
    triage = built_in_presets()["triage"].questions
    examples = [
        Example(RowId("", line), f"row {line}", state, triage, {})
        for line, state in enumerate(states)
    ]
    exact, small = (
        ask_stored(store, store.model(store.settings.name(name)), examples, Progress())
        for name in ("nli:small", "nli:small-int8")
    )
    figures = metrics.agreement(exact, small)
    assert figures.rows > 100
    assert figures.same_answer >= 0.97
    assert 0 < figures.mean_change <= 0.012


def test_the_demo_ticket(server):
    intent, urgent, frustration, refund, churn = server.decide(
        "duo:en", DOUBLE_CHARGE, preset="triage"
    )["answers"].values()
    assert intent["choice"] == "refund"
    assert frustration["score"] > 1.5
    assert min(urgent["noul"], refund["noul"], churn["noul"]) > 0.5


def test_a_checkpoint_straight_from_the_hub(server):
    name = "hf.co/cross-encoder/nli-deberta-v3-small"
    server.pull(name)
    pulled, pinned = (
        server.decide(model, DOUBLE_CHARGE, preset="triage", extras=["logits"])["answers"]
        for model in (name, "nli:small")
    )
    server.delete(name)
    assert [answer["logits"] for answer in pulled.values()] == [
        answer["logits"] for answer in pinned.values()
    ]


def test_routing():
    rows = real.shared_rows("eval/languages.jsonl")
    english, others = (
        [
            route_by_script(r["state"]).key == "multilingual"
            for r in rows
            if (r["language"] == "en") == side
        ]
        for side in (True, False)
    )
    assert sum(english) / len(english) <= 0.01
    assert sum(others) / len(others) >= 0.95


def test_metrics_agree_with_scikit_learn():
    examples = tasks.examples_of("sentiment")[:60]
    model = LocalModel(real.library_store("nli:small"), "nli:small")
    outcomes = ask(model, examples, Progress())
    model.close()
    labels, answers, shares = zip(
        *((o.label, o.answer, o.probabilities) for o in outcomes), strict=True
    )
    right, tops = [a == b for a, b in zip(labels, answers, strict=True)], list(map(max, shares))
    ours = metrics.quality(outcomes)
    assert ours.accuracy == pytest.approx(sk.accuracy_score(labels, answers))
    assert ours.macro_f1 == pytest.approx(sk.f1_score(labels, answers, average="macro"))
    assert ours.log_loss == pytest.approx(sk.log_loss(labels, shares, labels=range(5)))
    assert ours.mean_level_error == pytest.approx(
        sk.mean_absolute_error(labels, [sum(i * p for i, p in enumerate(s)) for s in shares])
    )
    accuracies, probabilities = sk_calibration.calibration_curve(right, tops, n_bins=10)
    assert [(b.accuracy, b.probability) for b in metrics.reliability(outcomes)] == [
        pytest.approx(pair) for pair in zip(accuracies, probabilities, strict=True)
    ]
    precisions, _, _ = sk.precision_recall_curve(right, [o.confidence for o in outcomes])
    assert [cut.precision for cut in metrics.cuts(outcomes)] == pytest.approx(precisions[-2::-1])

    assert ours.accuracy_interval == pytest.approx(
        tuple(binomtest(sum(right), len(right)).proportion_ci(method="wilson"))
    )


@pytest.mark.parametrize(
    "name",
    [
        "laya:en",
        "laya:multilingual",
        "laya:typed-decisions",
        "laya:latest",
        "nli:deberta-v3-large",
        "winnow:e4b",
    ],
)
def test_pins_equal_the_published_manifests(name):
    parsed = real.library_store().settings.name(name)
    ours = {layer.kind: layer for layer in library.recipe(parsed).build(parsed)[0].manifest.layers}
    same_bytes = {
        "laya": ("decision", "calibration", "router"),
        "nli": (),
        "winnow": (),
    }[parsed.model]
    compared = 0
    for layer in json.loads(real.shared(f"manifests/{name.replace(':', '/')}.json").read_text())[
        "layers"
    ]:
        on_hub = "huggingface.co" in layer["urls"][0]
        if on_hub or layer["mediaType"].endswith(same_bytes):
            mine, compared = ours[layer["mediaType"]], compared + 1
            assert mine.digest == layer["digest"]
            assert mine.size == layer["size"]
            assert mine.urls == layer["urls"] * on_hub
    assert compared
