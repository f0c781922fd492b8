"""Measures the built-in presets on model-labelled states that were not used to word them.

The list of questions that a model abstains from is made on the rows in `choosing`, and is checked
on those in `checking`.
"""

import json
import math
import statistics
from pathlib import Path
from typing import NamedTuple

import ollaya
from ollaya.core.presets import built_in_presets

STATES = Path(__file__).parents[1] / "fixtures/presets"
FAILURES = Path(ollaya.__file__).parent / "core/preset_failures.json"
# A model that guesses is this many standard errors above chance one time in ten.
_STANDARD_ERRORS = 1.28


class Measured(NamedTuple):
    # The mean over the question's labels, so that a lean towards one of them is no help.
    recall: float
    chance: float
    standard_error: float
    is_answered: bool

    @property
    def beats_chance(self):
        return self.recall > self.chance + _STANDARD_ERRORS * self.standard_error


def rows_of(preset, split):
    lines = (STATES / split / f"{preset}.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def measure(model, preset, split):
    """Return each question's figures. Logits are read, which abstaining leaves."""
    rows = rows_of(preset, split)
    states = [row["state"] for row in rows]
    decisions = list(model.decide_many(states, preset=preset, extras=["logits"]))
    found = {}
    for question in built_in_presets()[preset].questions:
        by_label = {}
        for row, decision in zip(rows, decisions, strict=True):
            if (label := row["labels"].get(question.id)) is not None:
                logits = decision.answers[question.id].logits
                index = list(question.options).index(str(label).lower())
                by_label.setdefault(label, []).append(logits.index(max(logits)) == index)
        chance = 1 / len(question.options)
        variance = sum(chance * (1 - chance) / len(marks) for marks in by_label.values())
        found[question.id] = Measured(
            recall=statistics.fmean(map(statistics.fmean, by_label.values())),
            chance=chance,
            standard_error=math.sqrt(variance) / len(by_label),
            is_answered=decisions[0].answers[question.id].abstain != "unanswerable",
        )
    return found


def answered_on_other_rows(model, presets):
    """Return the figures of the questions that the model answers, on the `checking` rows."""
    measured = (each for name in presets for each in measure(model, name, "checking").values())
    return [each for each in measured if each.is_answered]
