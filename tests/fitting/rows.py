"""The labelled rows on which weights are fitted and scored, by suite and task."""

import json
import math
import random
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from ollaya.core.questions import Question, Questions
from ollaya.util.validation import validate
from tests.support import real, tasks

INVENTED = Path(__file__).parents[1] / "fixtures/tasks"
EVERYDAY = [
    *("clickbait", "email-request", "ill-formed", "no-thanks", "wants-information", "eyewitness"),
    *("politeness", "mood", "reading-level", "disaster-usefulness"),
    *("emotion", "support-routing", "disaster-topic", "excitement"),
]
PUBLIC = ["home", "intent", "topic", "banking77", "hwu64", "sentiment", "graded", "spam"]
PUBLIC += ["intent?", "home?", "topic?", "jevbench-original"]
FOLDS = 5


class Row(NamedTuple):
    suite: str
    task: str
    state: object
    question: Question
    label: int

    @property
    def fold(self):
        """Tasks that share states, or are asked in two ways, are in one fold."""
        family = re.sub(r"(-[ab]|\?|\+other|-(fr|es|ru|zh))$", "", self.task)
        family = {"banking77": "intent", "support-routing": "intent", "hwu64": "home"}.get(
            family, family
        )
        return zlib.crc32(family.encode()) % FOLDS


def row_of(suite, task, line):
    (question,) = validate(line["questions"], Questions)
    label = line["labels"][question.id]
    index = list(question.options).index(label) if question.type == "choice" else int(label)
    return Row(suite, task, line["state"], question, index)


def invented(name):
    """Model-labelled tasks, written without a look at the templates or at any model's answers."""
    for task, body in json.loads((INVENTED / f"{name}.json").read_bytes()).items():
        for state, label in body["rows"]:
            line = {"state": state, "questions": {"q": body["question"]}, "labels": {"q": label}}
            yield row_of(name if name != "everyday" else "invented", task, line)


def public(task, most):
    return [row_of("public", task, line) for line in tasks.rows_of(task, most)]


def with_other(task, most):
    """The task with an option "other", which is right where its own label was taken away."""
    chance = random.Random(0)
    for line in tasks.rows_of(task, most):
        (question,), label = line["questions"].values(), tasks.only_label(line)
        dropped = chance.sample(list(question["criteria"]), 2)
        kept = {key: text for key, text in question["criteria"].items() if key not in dropped}
        asked = {"q": question | {"criteria": kept | {"other": None}}}
        labels = {"q": "other" if label in dropped else label}
        yield row_of("other", f"{task}+other", line | {"questions": asked, "labels": labels})


def narrowed(rows):
    """Each choice by subject between its right option and one other, as many users ask."""
    chance = random.Random(0)
    for row in rows:
        options = row.question.options
        if row.question.type == "choice" and 3 < len(options) <= 10 and chance.random() < 0.5:
            right = list(options)[row.label]
            rival = chance.choice([key for key in options if key != right])
            question = evolve(row.question, options={key: options[key] for key in (right, rival)})
            yield Row("narrowed", row.task, row.state, question, 0)


def everyday(most=None):
    for task in EVERYDAY:
        lines = real.shared_rows(f"tasks/{task}.jsonl")
        for line in random.Random(0).sample(lines, most) if most else lines:
            yield row_of("everyday", task, line)


def jabr():
    return [row_of("jabr", line["task"], line) for line in real.shared_rows("tasks/jabr-v2.jsonl")]


def faults():
    lines = real.shared_rows("../faults/answers/cases.jsonl")
    return [row_of("faults", line["kind"], line) for line in lines]


def spread_through_other_text(rows, pieces):
    """Each row with its sentences, in `pieces` runs and in order, among 1,000 words in all."""
    for seed, row in enumerate(rows):
        own = [f"{part}." for part in row.state.rstrip(".").split(". ")]
        size = math.ceil(len(own) / pieces)
        runs = [" ".join(own[start : start + size]) for start in range(0, len(own), size)]
        others = [f"{part}." for part in tasks.unrelated_text(seed, words=870).split(". ")]
        gaps = sorted(random.Random(seed).sample(range(len(others)), len(runs)))
        for gap, run in reversed(list(zip(gaps, runs, strict=True))):
            others.insert(gap, run)
        yield row._replace(state=" ".join(others))


def for_fitting(model):
    """A sample of each public task. An NLI model alone takes too long on 64 or more options."""
    most = 30 if "large" in model else 50
    names = [task for task in PUBLIC if "duo" in model or task not in ("banking77", "hwu64")]
    rows = [
        *invented("everyday"),
        *invented("reading"),
        *invented("speakers"),
        *everyday(most),
        *jabr(),
    ]
    rows += (row for task in names for row in public(task, most))
    rows += list(narrowed(rows))
    rows += (row for task in ("home", "intent", "topic") for row in with_other(task, most))
    if "multilingual" in model:
        rows += invented("languages")
        rows += (row for task in tasks.LANGUAGES for row in public(task, most))
    return rows
