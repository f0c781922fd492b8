"""`flan:base`'s figures, and int8's agreement with fp32, from the whole evaluation files."""

import itertools
from contextlib import closing
from functools import cache
from unittest import mock

import pytest

from ollaya.core.questions import QUESTION_TYPES
from ollaya.evaluation import metrics, temperatures
from ollaya.evaluation.outcomes import ask
from ollaya.pipeline.local import LocalModel
from ollaya.sources import library
from ollaya.store.progress import Progress
from ollaya.util import machine
from tests.support import real, tasks
from tests.support.stores import build_here
from tests.support.targets import missed

TASKS = [
    "intent",
    "topic",
    "sentiment",
    "spam",
    "boolq",
    "nimble-boolq",
    "nimble-pubmedqa",
    "jevbench-original",
]
STARTERS = ["nli:small", "flan:base"]
NARROW, WIDE = "x86 without VNNI", "ARM or VNNI"
# The share of answers that int8 keeps, where that is below the target.
MISSED = {("flan:base", NARROW, "noul"): 0.972}


def open_model(name, int8):
    """With `int8`, as it is built for a CPU of that kind."""
    store = real.library_store(name)
    if not int8:
        return LocalModel(store, name)
    with mock.patch.object(machine, "sums_int8_pairs_narrowly", return_value=int8 == NARROW):
        store = real.library_store(name := f"{name}-int8")
        build_here(store, store.model(store.settings.name(name)))
        return LocalModel(store, name)


@cache
def outcomes(name, int8):
    with closing(open_model(name, int8)) as model:
        return {task: ask(model, tasks.examples_of(task), Progress()) for task in TASKS}


def of_type(name, kind, rows=slice(None), int8=None):
    return [
        outcome
        for group in outcomes(name, int8).values()
        for outcome in group[rows]
        if outcome.question.type == kind
    ]


def test_flans_temperatures_come_from_one_half_and_its_figures_from_the_other():
    name = "flan:base"
    for task, group in outcomes(name, None).items():
        print(
            f"\n{name} {task}: accuracy {metrics.accuracy(group[1::2]):.2f}, "
            f"calibration error {metrics.calibration_error(group[1::2]):.2f}",
            end="",
        )
    fitted = [temperatures.fit(of_type(name, kind, slice(0, None, 2))) for kind in QUESTION_TYPES]
    assert library.entry(*name.split(":"))["calibration"]["temperature"] == pytest.approx(
        fitted, rel=0.01
    )


def int8_cases():
    builds = [NARROW] if machine.sums_int8_pairs_narrowly() else [NARROW, WIDE]
    return list(itertools.product(STARTERS, builds, QUESTION_TYPES))


def int8_agreement(name, int8, kind):
    return metrics.agreement(of_type(name, kind), of_type(name, kind, int8=int8))


@pytest.mark.parametrize(
    ("name", "int8", "kind"),
    [pytest.param(*c, marks=missed(MISSED[c])) if c in MISSED else c for c in int8_cases()],
)
def test_int8_keeps_the_answers(name, int8, kind):
    print(f"\n{name}-int8, {int8}, {kind}: {(figures := int8_agreement(name, int8, kind))}")
    assert figures.same_answer >= 0.98


@pytest.mark.parametrize(("name", "int8", "kind"), int8_cases())
def test_int8_gets_no_worse(name, int8, kind):
    figures = int8_agreement(name, int8, kind)
    assert figures.mean_change <= 0.02
    assert figures.same_answer >= 0.965


@pytest.mark.parametrize("task", ["intent", "topic"])
def test_nli_small_on_whole_files(task):
    assert metrics.accuracy(outcomes("nli:small", None)[task]) >= 0.78
