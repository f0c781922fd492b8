"""The table of public tasks in the docs, and the encoders' temperatures.

An entailment model answers each task with weights that were fitted on other tasks. An encoder's
calibration error is taken under a temperature that was fitted on the other tasks.
"""

import statistics
from contextlib import closing
from functools import cache

import pytest

from ollaya.core.calibration import Calibration, bucket, softmax
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowId
from ollaya.evaluation import metrics, temperatures
from ollaya.evaluation.outcomes import Outcome, ask
from ollaya.pipeline.local import LocalModel
from ollaya.sources import library
from ollaya.store.progress import Progress
from tests.fitting import rows, scoring
from tests.support import real, tasks
from tests.support.targets import missed

CHOICES = ["home", "intent", "topic", "banking77", "hwu64"]
ENCODERS = {
    "minilm:l6": CHOICES,
    "minilm:multilingual": [*CHOICES, *tasks.LANGUAGES],
    "mpnet:base": CHOICES,
}
# `duo:en` in release fc7c45a. No figure may fall by more than ALLOWED_FALL.
LAST_RELEASE = {
    "home": 0.895,
    "intent": 0.961,
    "topic": 0.799,
    "banking77": 0.697,
    "hwu64": 0.660,
    "sentiment": 0.553,
    "graded": 0.721,
    "spam": 0.940,
    "intent?": 0.963,
    "home?": 0.844,
    "topic?": 0.900,
    "boolq": 0.587,
    "jevbench-original": 0.722,
}
ALLOWED_FALL = 0.02
# The tasks that fall by more, with their figures.
MISSED = {"home?": 0.7875, "jevbench-original": 0.638}
# An NLI model alone runs two rows for each of the 77 or 64 options.
FEW_OPTIONS = [task for task in LAST_RELEASE if task not in ("banking77", "hwu64")]
OTHERS = {
    "duo:multilingual": [*LAST_RELEASE, *tasks.LANGUAGES],
    "nli:small": FEW_OPTIONS,
    "nli:base": FEW_OPTIONS,
    "nli:multilingual": [*FEW_OPTIONS, *tasks.LANGUAGES],
}
_ROWS_A_TASK, _ROWS_FOR_OTHERS = 160, 50


def example_of(row):
    return Example(RowId("", 0), "", row.state, (row.question,), {row.question.id: row.label})


def report(model, task, outcomes):
    accuracy, error = metrics.accuracy(outcomes), metrics.calibration_error(outcomes)
    print(f"\n{model} {task}: {accuracy:.3f} ({error:.2f})", end="", flush=True)
    return outcomes


@cache
def held_out(model, task):
    """Only `duo:en` takes the large files whole."""
    is_whole = model == "duo:en" and task in CHOICES
    most = _ROWS_A_TASK if model == "duo:en" else _ROWS_FOR_OTHERS
    scored = scoring.held_out(model, rows.public(task, None if is_whole else most))
    outcomes = [Outcome(example_of(s.row), s.row.question, s.probabilities) for s in scored]
    return report(model, task, outcomes)


def with_misses(names):
    return [pytest.param(n, marks=missed(MISSED[n])) if n in MISSED else n for n in names]


@pytest.mark.parametrize("task", with_misses(LAST_RELEASE))
def test_duo_is_as_good_as_it_was(task):
    assert metrics.accuracy(held_out("duo:en", task)) >= LAST_RELEASE[task] - ALLOWED_FALL


def test_duo_gets_no_worse_where_it_misses():
    for task, figure in MISSED.items():
        assert metrics.accuracy(held_out("duo:en", task)) >= figure - 0.03, task


def test_duo_is_calibrated_on_tasks_that_it_was_not_fitted_on():
    errors = [metrics.calibration_error(held_out("duo:en", task)) for task in CHOICES]
    assert statistics.fmean(errors) <= 0.10


def accuracy_in_other_languages():
    outcomes = (held_out("duo:multilingual", task) for task in tasks.LANGUAGES)
    return statistics.fmean(map(metrics.accuracy, outcomes))


@missed(0.685)
def test_duo_reads_other_languages():
    assert accuracy_in_other_languages() >= 0.74


def test_duo_gets_no_worse_in_other_languages():
    assert accuracy_in_other_languages() >= 0.68


@pytest.mark.parametrize("model", OTHERS)
def test_the_other_entailment_models_route_by_subject(model):
    accuracy = {task: metrics.accuracy(held_out(model, task)) for task in OTHERS[model]}
    assert accuracy["intent"] >= 0.8
    assert accuracy["topic"] >= 0.7


def calibration_key(outcome):
    """Choices of more than ten options have a temperature of their own."""
    return bucket("choice", 11) if len(outcome.logits) > 10 else "choice"


def fit_temperatures(outcomes):
    groups = {}
    for outcome in outcomes:
        groups.setdefault(calibration_key(outcome), []).append(outcome)
    return {key: temperatures.fit(group) for key, group in groups.items()}


@pytest.mark.parametrize("model", ENCODERS)
def test_an_encoders_temperatures_are_the_fitted_ones(model):
    name = f"{model}-int8"
    with closing(LocalModel(real.library_store(name), name)) as loaded:
        by_task = {
            task: ask(loaded, list(map(example_of, rows.public(task, _ROWS_A_TASK))), Progress())
            for task in ENCODERS[model]
        }
    for task, own in by_task.items():
        # Translations share their rows, and are left out together.
        others = (o for name, group in by_task.items() if name[:4] != task[:4] for o in group)
        fitted = fit_temperatures(others)
        tempered = [
            Outcome(o.example, o.question, softmax(o.logits, fitted[calibration_key(o)]))
            for o in own
        ]
        report(model, task, tempered)
    fitted = fit_temperatures(outcome for group in by_task.values() for outcome in group)
    stored = Calibration.from_json(library.entry(*model.split(":"))["calibration"]).temperatures
    assert {key: stored.get(key) for key in fitted} == pytest.approx(fitted, rel=0.05)
