"""The figures of teaching from few labels in docs/benchmarks.md."""

import random
import statistics

import pytest

import ollaya
from ollaya.backends import loaded
from tests.fitting.gathering import RememberingEngine
from tests.support import real

TARGETS = {16: 0.70, 32: 0.73, 100: 0.76}
DRAWS = 4
# The learner's constants were chosen on these, and on five tasks of `eval`.
SEEN = "clickbait disaster-topic disaster-usefulness email-request emotion excitement eyewitness"
UNSEEN = "ill-formed mood no-thanks politeness reading-level support-routing wants-information"


@pytest.fixture(autouse=True)
def remembering(monkeypatch):
    """Each row is judged once, and not once for each draw."""
    opening = loaded.LoadedModel._open

    def open_remembering(self, device):
        placement = opening(self, device)
        for key, network in self._model.networks.items():
            if key.endswith("judge"):
                self.engines[key] = RememberingEngine(self.engines[key], network)
        return placement

    monkeypatch.setattr(loaded.LoadedModel, "_open", open_remembering)


def accuracy(name, rows):
    (figures,) = ollaya.evaluate(name, rows, models=real.library_store().root).questions.values()
    return figures.accuracy


def test_a_few_labels_beat_the_starter():
    models = real.library_store("duo:en", "minilm:l6-int8").root
    by_task = {}
    for task in f"{SEEN} {UNSEEN}".split():
        rows = real.shared_rows(f"tasks/{task}.jsonl")
        found = {count: [] for count in TARGETS}
        for draw in range(DRAWS):
            shuffled = random.Random(draw).sample(rows, len(rows))
            for count, own in found.items():
                ollaya.teach("verify", shuffled[:count], models=models)
                own.append(accuracy("verify", shuffled[count:]))
        # With no labels it is the starter.
        by_task[task] = [accuracy("duo:en", rows), *map(statistics.fmean, found.values())]
        print(f"\n{task}:", *(f"{each:.3f}" for each in by_task[task]), end="")
    for name, tasks in ("unseen", UNSEEN.split()), ("all", by_task):
        means = [statistics.fmean(each) for each in zip(*map(by_task.get, tasks), strict=True)]
        print(f"\n{name}:", *(f"{each:.3f}" for each in means), end="")
        assert min(means[1:]) >= means[0]
    assert all(mean >= target for mean, target in zip(means[1:], TARGETS.values(), strict=True))
