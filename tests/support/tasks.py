"""The evaluation tasks as labelled rows, and a model's outcomes on them through a server."""

import csv
import random

from ollaya.core.questions import Questions, as_text
from ollaya.datasets.dataset import Dataset
from ollaya.datasets.examples import Example
from ollaya.datasets.rows import RowFile, RowId
from ollaya.datasets.selection import Selection
from ollaya.evaluation.outcomes import Outcome
from ollaya.util.validation import validate
from tests.support import real
from tests.support.graded import graded_tasks

LANGUAGES = ["topic-fr", "topic-es", "topic-ru", "topic-zh"]
_YES_NO_QUESTIONS = {
    "intent": {
        "card_arrival": "Is the customer waiting for a card?",
        "lost_or_stolen_card": "Has the card been lost or stolen?",
        "declined_card_payment": "Was a payment declined?",
        "transaction_charged_twice": "Was the customer charged twice?",
        "request_refund": "Does the customer want a refund?",
        "cancel_transfer": "Does the customer want to cancel a transfer?",
        "exchange_rate": "Is this about exchange rates?",
        "terminate_account": "Does the customer want to close their account?",
    },
    "home": {
        "alarm": "Is this about an alarm?",
        "calendar": "Does the request concern a meeting or an event?",
        "email": "Is this request about email?",
        "iot": "Does the user want to control a device in the home?",
        "play": "Does the user want to play something?",
        "takeaway": "Is the user asking about food delivery?",
        "transport": "Does this involve transport?",
        "weather": "Is the user asking about the weather?",
    },
}


def rows_of(task, most=None):
    """`most` takes a seeded sample."""
    if task in ("banking77", "hwu64"):
        rows = _bare_labels(task)
    elif task == "graded":
        rows = [row for rows in graded_tasks() for row in rows]
    elif task.endswith("?"):
        rows = list(_yes_no(task[:-1]))
    else:
        rows = real.shared_rows(f"eval/{task}.jsonl")
    return random.Random(0).sample(rows, most) if most and most < len(rows) else rows


def examples_of(task):
    return Dataset.of([RowFile(real.shared(f"eval/{task}.jsonl"))], Selection()).examples()


def only_label(row):
    (label,) = row["labels"].values()
    return label


def outcomes(server, model, rows):
    found = []
    for line, row in enumerate(rows):
        questions = validate(row["questions"], Questions)
        more = {"extras": ["logits"], "images": row.get("images")}
        answers = server.decide(model, row["state"], row["questions"], **more)["answers"]
        for question in questions:
            answer, label = answers[question.id], row["labels"][question.id]
            place = list(question.options).index(label) if question.type == "choice" else int(label)
            shares = [1 - answer["noul"], answer["noul"]] if "noul" in answer else None
            example = Example(
                RowId("", line), f"row {line}", row["state"], questions, {question.id: place}
            )
            shares = shares or list(answer["probabilities"].values())
            found.append(Outcome(example, question, shares, answer["logits"]))
    return found


def unrelated_text(seed, hidden=None, words=1000):
    """Encyclopedia passages, with the sentence `hidden` between two sentences somewhere."""
    chance, sentences = random.Random(seed), []
    passages = [as_text(row["state"]["passage"]) for row in real.shared_rows("eval/boolq.jsonl")]
    for passage in chance.sample(passages, len(passages)):
        if sum(len(sentence.split()) for sentence in sentences) < words:
            sentences += [f"{part}." for part in passage.removesuffix(".").split(". ")]
    if hidden:
        sentences.insert(chance.randrange(len(sentences) + 1), hidden)
    return " ".join(sentences)


def _bare_labels(name):
    with real.shared(f"intents/{name}-test.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    labels = sorted({row["intent"] for row in table})
    questions = {"q": {"type": "choice", "instructions": "What is the intent?", "criteria": labels}}
    return [
        {"state": row["text"], "questions": questions, "labels": {"q": row["intent"]}}
        for row in table
    ]


def _yes_no(task):
    """Two nouls from each labelled choice: about its label, and about another."""
    chance = random.Random(0)
    for row in real.shared_rows(f"eval/{task}.jsonl"):
        (question,), label = row["questions"].values(), only_label(row)
        for asked in label, chance.choice([key for key in question["criteria"] if key != label]):
            text = _YES_NO_QUESTIONS.get(task, {}).get(asked, f"Is this text about {asked}?")
            questions = {"q": {"type": "noul", "instructions": text}}
            yield {"state": row["state"], "questions": questions, "labels": {"q": asked == label}}
