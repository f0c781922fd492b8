"""The accuracy table of docs/models.md, and the temperatures of the models in it.

A task's calibration error is taken under a temperature that was fitted on the other tasks.
"""

import statistics
from functools import cache

import pytest

from ollaya.decision.calibration import Calibration, bucket
from ollaya.sources import library
from ollaya.tuning import metrics, temperatures
from tests.full.contrasts import failing_questions, known
from tests.support import needles, real, tasks
from tests.support.servers import Server

CHOICES = ["home", "intent", "topic", "banking77", "hwu64"]
# Temperatures are fitted on these. The others ask for reasoning, or mix the types.
FITTED = [*CHOICES, *tasks.LANGUAGES, "sentiment", "graded", "spam", "intent?", "home?", "topic?"]
ENGLISH = [task for task in FITTED if task not in tasks.LANGUAGES] + ["jevbench-original", "boolq"]
# An NLI model alone runs a row for each of the 77 or 64 options.
FEW_OPTIONS = [task for task in ENGLISH if task not in ("banking77", "hwu64")]
MEASURED = {
    "duo:en": ENGLISH,
    "duo:multilingual": [*ENGLISH, *tasks.LANGUAGES],
    "minilm:l6": CHOICES,
    "minilm:multilingual": [*CHOICES, *tasks.LANGUAGES],
    "mpnet:base": CHOICES,
    "nli:base": FEW_OPTIONS,
    "nli:multilingual": [*FEW_OPTIONS, *tasks.LANGUAGES],
    "nli:small": FEW_OPTIONS,
}
TARGETS = {
    "home": 0.85,
    "intent": 0.93,
    "topic": 0.77,
    "sentiment": 0.52,
    "jevbench-original": 0.72,
    "banking77": 0.62,
    "hwu64": 0.60,
}
_ROWS_A_TASK = 160


@pytest.fixture(scope="module")
def measure(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("home"), models=real.library_store().root) as server:

        @cache
        def measure(model, task):
            """In int8. Only `duo:en` takes the large files whole."""
            real.library_store(name := model if "duo" in model else f"{model}-int8")
            is_whole = model == "duo:en" and task in TARGETS
            return tasks.outcomes(server, name, tasks.rows_of(task, not is_whole and _ROWS_A_TASK))

        yield measure


def kind_of(outcome):
    """Choices of more than ten options have a temperature of their own."""
    is_wide = len(outcome.logits) > 10
    return bucket("choice", 11) if is_wide else outcome.question.type


def fit(measure, model, leaving_out=()):
    groups = {}
    for task in MEASURED[model]:
        if task in FITTED and task not in leaving_out:
            found = measure(model, task)
            for outcome in found[:: max(1, len(found) // _ROWS_A_TASK)]:
                groups.setdefault(kind_of(outcome), []).append(outcome)
    return {kind: temperatures.fit(group) for kind, group in groups.items()}


def held_out(measure, model, task):
    # Tasks that share their rows, in translation or asked another way, are left out together.
    same_rows = [other for other in FITTED if other[:4] == task[:4]]
    fitted = fit(measure, model, same_rows)
    return [tasks.tempered(o, fitted[kind_of(o)]) for o in measure(model, task)]


@pytest.mark.parametrize("model", MEASURED)
def test_the_librarys_temperatures_are_the_fitted_ones(measure, model):
    for task in MEASURED[model]:
        outcomes = held_out(measure, model, task)
        accuracy, error = metrics.accuracy(outcomes), metrics.calibration_error(outcomes)
        print(f"\n{model} {task}: {accuracy:.3f} ({error:.2f})", end="")
    print(f"\n{model}: {(fitted := fit(measure, model))}", flush=True)
    stored = Calibration.from_json(library.entry(*model.split(":"))["calibration"]).temperatures
    assert {kind: stored.get(kind) for kind in fitted} == pytest.approx(fitted, rel=0.05)


@pytest.mark.parametrize("task", TARGETS)
def test_duo_reaches_its_accuracy(measure, task):
    assert metrics.accuracy(measure("duo:en", task)) >= TARGETS[task]


def test_duo_is_calibrated_on_tasks_that_it_was_not_fitted_on(measure):
    errors = [metrics.calibration_error(held_out(measure, "duo:en", task)) for task in CHOICES]
    assert statistics.fmean(errors) <= 0.10


def test_one_sentence_in_a_thousand_words(tmp_path):
    with Server(tmp_path, models=real.library_store("duo:en").root) as server:
        found, alarms = needles.search(server, list(needles.HIDDEN.items()) * 4)
    print(f"\nfound {sum(found)}, false alarms {sum(alarms)}, of {len(found)}")
    assert statistics.fmean(found) >= 0.85
    assert statistics.fmean(alarms) <= 0.05


def test_duo_reads_other_languages(measure):
    shares = [metrics.accuracy(measure("duo:multilingual", task)) for task in tasks.LANGUAGES]
    assert statistics.fmean(shares) >= 0.74


@pytest.mark.parametrize(
    "model", ["duo:multilingual", "nli:base", "nli:multilingual", "nli:deberta-v3-large"]
)
def test_the_known_failures_in_the_presets(model, tmp_path):
    with Server(tmp_path, models=real.library_store(model).root) as server:
        assert failing_questions(server, model) == known(model)
