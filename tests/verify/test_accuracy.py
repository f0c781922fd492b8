"""The figures of docs/models.md, from the whole evaluation files."""

from contextlib import closing
from functools import cache
from unittest import mock

import pytest
from attrs import evolve

from ollaya import machine
from ollaya.deciding.local import LocalModel
from ollaya.decision.questions import QUESTION_TYPES, Questions
from ollaya.sources import library
from ollaya.tuning import metrics, temperatures
from ollaya.tuning.examples import read_examples
from ollaya.tuning.outcomes import ask
from ollaya.validation import validate
from tests.support import real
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
        return {
            task: ask(
                model, read_examples(real.shared(f"eval/{task}.jsonl"), None, None), lambda *_: None
            )
            for task in TASKS
        }


def statements(name, rows):
    """Two nouls from each labelled choice: that its label holds, and that the next one does."""
    examples = []
    for task in "intent", "topic":
        for example in read_examples(real.shared(f"eval/{task}.jsonl"), None, None)[rows]:
            texts = [
                text or f"The topic is {key}" for key, text in example.questions[0].options.items()
            ]
            for step in 0, 1:
                noul = {
                    "type": "noul",
                    "instructions": texts[(example.labels[task] + step) % len(texts)] + ".",
                }
                examples.append(
                    evolve(
                        example, questions=validate({"q": noul}, Questions), labels={"q": 1 - step}
                    )
                )
    with closing(LocalModel(real.library_store(name), name)) as model:
        return ask(model, examples, lambda *_: None)


def of_type(name, kind, rows=slice(None), int8=None):
    return [
        outcome
        for group in outcomes(name, int8).values()
        for outcome in group[rows]
        if outcome.question.type == kind
    ]


@pytest.mark.parametrize("name", STARTERS)
def test_temperatures_come_from_one_half_and_figures_from_the_other(name):
    for task, group in outcomes(name, None).items():
        print(
            f"\n{name} {task}: accuracy {metrics.accuracy(group[1::2]):.2f}, "
            f"calibration error {metrics.calibration_error(group[1::2]):.2f}",
            end="",
        )
    fitted = [temperatures.fit(of_type(name, kind, slice(0, None, 2))) for kind in QUESTION_TYPES]
    if name == "nli:small":
        print(
            "\nOn yes/no questions, which it cannot read, "
            f"its noul temperature would be {fitted[2]}"
        )
        fitted[2] = temperatures.fit(statements(name, slice(0, None, 2)))
    held_out = statements(name, slice(1, None, 2))
    print(
        f"\n{name} statements: accuracy {metrics.accuracy(held_out):.2f}, "
        f"calibration error {metrics.calibration_error(held_out):.2f}"
    )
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
