"""The accuracy of the library's models, each task under weights that were fitted on other tasks."""

import statistics
from functools import cache

import pytest

import ollaya
from ollaya.core.presets import built_in_presets
from ollaya.models import fitted
from tests.fitting import rows, scoring, weights
from tests.fitting.gathering import gather, open_model, remember
from tests.support import needles, presets, real
from tests.support.servers import Server
from tests.support.targets import missed

FITTED = ["duo:en", "duo:large", "duo:multilingual", "nli:small", "nli:base", "nli:multilingual"]
FITTED += ["nli:deberta-v3-large"]


@cache
def scored(model, suite):
    suites = {"jabr": rows.jabr, "everyday": lambda: list(rows.everyday())}
    return scoring.held_out(model, suites[suite]())


def of_type(kind, *suites):
    return [s for suite in suites for s in scored("duo:en", suite) if s.row.question.type == kind]


def report(name, figure):
    print(f"\n{name}: {figure:.4f}", end="", flush=True)
    return figure


@pytest.mark.parametrize("model", FITTED)
def test_the_librarys_weights_are_the_fitted_ones(model):
    found = gather(model, rows.for_fitting(model))
    refitted, stored = weights.fit(found), fitted.weights(model)
    changes = [
        max(abs(a - b) for a, b in zip(*map(each.probabilities, (refitted, stored)), strict=True))
        for each in found
    ]
    assert statistics.fmean(changes) <= 0.01


@pytest.mark.parametrize(("model", "target"), [("duo:en", 0.71), ("duo:large", 0.735)])
def test_jabr(model, target):
    assert report(f"{model} jabr-v2", scoring.accuracy(scored(model, "jabr"))) >= target


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        pytest.param("noul", 0.81, marks=missed(0.8031)),
        ("noul", 0.79),
        ("choice", 0.68),
        ("score", 0.45),
    ],
)
def test_everyday_tasks(kind, target):
    assert report(f"everyday {kind}", scoring.accuracy(of_type(kind, "everyday"))) >= target


@pytest.mark.parametrize(("kind", "least_sure"), [("noul", 0.15), ("choice", 0.3), ("score", 0)])
def test_it_is_sure_only_when_right(kind, least_sure):
    found = of_type(kind, "everyday", "jabr")
    misled = statistics.fmean(each.is_sure and not each.is_right for each in found)
    assert report(f"{kind} wrong at 0.9", misled) <= 0.025
    assert report(f"{kind} at 0.9", statistics.fmean(each.is_sure for each in found)) >= least_sure


def test_one_sentence_in_a_thousand_words(tmp_path):
    with Server(tmp_path, models=real.library_store("duo:en").root) as server:
        found, alarms = needles.search(server, list(needles.HIDDEN.items()) * 4)
    assert report("found", statistics.fmean(found)) >= 0.88
    assert report("false alarms", statistics.fmean(alarms)) <= 0.07


@pytest.mark.parametrize("pieces", [2, 20])
def test_a_text_that_takes_back_its_start_among_a_thousand_words(pieces):
    local, _ = open_model("duo:en")
    long = [row for row in rows.faults() if row.task == "long"]
    answered = scoring.answer(local, list(rows.spread_through_other_text(long, pieces)))
    local.close()
    assert report(f"in {pieces} pieces", scoring.accuracy(answered)) >= 0.70


@pytest.mark.parametrize("model", [*FITTED, "flan:base"])
def test_the_preset_questions_that_a_model_answers_beat_chance_on_other_rows(model):
    name = model if "duo" in model else f"{model}-int8"
    with ollaya.load(name, models=real.library_store(name).root) as loaded:
        remember(loaded._answerer._local)
        answered = presets.answered_on_other_rows(loaded, built_in_presets())
    above_chance = statistics.fmean(each.recall - each.chance for each in answered)
    assert report(f"{model} recall above chance", above_chance) >= 0.15
