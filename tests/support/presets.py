"""Measures the built-in presets on model-labelled states that were not used to word them."""

import json
import statistics
from pathlib import Path

import ollaya
from ollaya.core.presets import built_in_presets

STATES = Path(__file__).parents[1] / "fixtures/presets"
FAILURES = Path(ollaya.__file__).parent / "core/preset_failures.json"
# The least share of right answers. A noul's is the mean of its two sides', so a lean is no help.
BARS = {"noul": 0.75, "choice": 0.6, "score": 0.5}
# Two rows of 30, as int8 differs a little from one CPU to another.
CPU_SPREAD = 0.07


def rows_of(preset):
    return [json.loads(line) for line in (STATES / f"{preset}.jsonl").read_text().splitlines()]


def margins(model, preset):
    """Return how far each question is above its bar. Logits are read, which abstaining leaves."""
    rows = rows_of(preset)
    decisions = list(
        model.decide_many([row["state"] for row in rows], preset=preset, extras=["logits"])
    )
    found = {}
    for question in built_in_presets()[preset].questions:
        by_side = {}
        for row, decision in zip(rows, decisions, strict=True):
            if (label := row["labels"].get(question.id)) is not None:
                logits = decision.answers[question.id].logits
                index = list(question.options).index(str(label).lower())
                side = label if question.type == "noul" else None
                by_side.setdefault(side, []).append(logits.index(max(logits)) == index)
        share = statistics.fmean(map(statistics.fmean, by_side.values()))
        found[question.id] = round(share - BARS[question.type], 6)
    return found


def assert_abstains_where_it_fails(model, preset):
    answers = model.decide(rows_of(preset)[0]["state"], preset=preset).answers
    for key, margin in margins(model, preset).items():
        if answers[key].abstain == "unanswerable":
            assert margin < CPU_SPREAD, f"{key} passes, and should be answered"
        else:
            assert margin > -CPU_SPREAD, f"{key} fails, and should abstain"
