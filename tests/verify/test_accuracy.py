"""`flan:base`'s figures, and int8's agreement with fp32, from the whole evaluation files."""

from contextlib import closing
from functools import cache
from unittest import mock

import pytest

from ollaya import machine
from ollaya.deciding.local import LocalModel
from ollaya.decision.questions import QUESTION_TYPES
from ollaya.sources import library
from ollaya.tuning import metrics, temperatures
from ollaya.tuning.outcomes import ask
from tests.support import real, tasks
from tests.support.stores import build_here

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
        return {task: ask(model, tasks.examples_of(task), lambda *_: None) for task in TASKS}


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


@pytest.mark.parametrize("kind", QUESTION_TYPES)
@pytest.mark.parametrize("int8", [NARROW] if machine.sums_int8_pairs_narrowly() else [NARROW, WIDE])
@pytest.mark.parametrize("name", STARTERS)
def test_int8_keeps_the_answers(name, int8, kind):
    figures = metrics.agreement(of_type(name, kind), of_type(name, kind, int8=int8))
    print(f"\n{name}-int8, {int8}, {kind}: {figures}")
    assert figures["mean_change"] <= 0.02
    # The limits of docs/performance.md.
    assert figures["same_answer"] >= (0.97 if (int8, kind) == (NARROW, "noul") else 0.98)
