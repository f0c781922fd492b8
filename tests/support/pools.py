"""Labels a public pool through the file of labels, from its hidden ones, as a user would."""

import csv
import json
import random
from typing import NamedTuple

import ollaya
from ollaya.tables.formulas import unguarded
from tests.support import real


class Pool(NamedTuple):
    path: object
    test: object
    questions: dict
    hidden: dict


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def numbered_messages(count):
    """BANKING77's test messages, each with a number, so that none is a copy of another."""
    rows = random.Random(0).choices(read_rows(real.shared("intents/banking77-test.csv")), k=count)
    return [{"text": f"{row['text']} {n}", "intent": row["intent"]} for n, row in enumerate(rows)]


def public(name):
    has_intents = name in ("banking77", "hwu64")
    folder, key = ("intents", "intent") if has_intents else ("pools", "label")
    path, test = (real.shared(f"{folder}/{name}-{part}.csv") for part in ("pool", "test"))
    hidden = {row["text"].strip(): row[key] for row in read_rows(path)}
    if has_intents:
        question = {
            "type": "choice",
            "instructions": "What is the intent?",
            "criteria": sorted(set(hidden.values())),
        }
    else:
        question = json.loads(real.shared(f"pools/{name}-question.json").read_text())
    return Pool(path, test, {key: question}, hidden)


def models():
    return real.library_store("minilm:l6-int8").root


def label_rounds(pool, labels, rounds, seed=1):
    """Add and fill in 25 rows that many times, and return the estimate then."""
    (key,), given = pool.questions, {"column": "text", "questions": pool.questions, "seed": seed}
    for _ in range(rounds):
        ollaya.label(pool.path, labels, models=models(), **given).write_next(25)
        rows = read_rows(labels)
        write_rows(labels, [row | {key: pool.hidden[unguarded(row["text"])]} for row in rows])
    return ollaya.label(pool.path, labels, models=models(), **given).estimates()[key]


def taught_figures(pool, labels, name="pool"):
    """Return the report of teaching, and the model's figures on the test file."""
    given = {"column": "text", "questions": pool.questions, "models": models()}
    report = ollaya.teach(name, labels, unlabelled=pool.path, **given)
    (figures,) = ollaya.evaluate(name, pool.test, **given).questions.values()
    return report, figures
