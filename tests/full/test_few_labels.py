"""Teaching that starts from the starter, with the real networks. `make verify` has all tasks."""

import json

import pytest

import ollaya
from tests.support import pools, real
from tests.support.released import FIXTURES


def test_sixteen_labels_beat_the_starter():
    rows = real.shared_rows("tasks/clickbait.jsonl")
    models = real.library_store("duo:en", "minilm:l6-int8").root
    report = ollaya.teach("few", rows[:16], models=models)
    assert [each["readers"] for each in report.details["readers"] if each["is_chosen"]] == [
        ["minilm:l6-int8", "duo:en"]
    ]
    taught, untaught = (
        ollaya.evaluate(name, rows[16:], models=models).questions["clickbait"].accuracy
        for name in ("few", "duo:en")
    )
    assert taught >= untaught + 0.05


def test_a_label_that_the_starter_was_never_asked_about_takes_hold():
    kinds = {"praise": "Great work on the {}!", "complaint": "The {} is broken again."}
    things = ["app", "new oven", "delivery van", "garden gate", "monthly report", "lift"]
    rows = [{"text": text.format(it), "kind": k} for k, text in kinds.items() for it in things]
    given = {"column": "text", "label": "kind", "models": pools.models()}
    assert ollaya.teach("kinds", rows, **given).details["base"] == "duo:en"
    asked = ["What time do you open?", "Where can I park?", "How much is a ticket?"]
    ollaya.teach("kinds", [{"text": text, "kind": "question"} for text in asked], add=True, **given)
    with ollaya.load("kinds", models=pools.models()) as model:
        states = [*asked, "When do you close?", "What a lovely shop!", "My order is damaged."]
        found = [each.choices["kind"].choice for each in model.decide_many(states)]
    assert found == [*["question"] * 4, "praise", "complaint"]


def home_commands():
    folder = real.shared("../faults/commands")
    taught, fresh, near = (
        pools.read_rows(folder / f"{name}.csv") for name in ("taught", "commands", "near-misses")
    )
    return taught, fresh, [row["text"] for row in near]


def own_commands(name):
    task = json.loads((FIXTURES / f"commands/{name}.json").read_text())
    taught, fresh = (
        [
            {"text": text, "intent": key}
            for key, own in task["intents"].items()
            for text in own[part]
        ]
        for part in ("taught", "fresh")
    )
    return taught, fresh, task["near_misses"]


@pytest.mark.parametrize(
    "name", ["home", *(pytest.param(each, marks=pytest.mark.slow) for each in ("car", "office"))]
)
def test_near_misses_get_the_catch_all_on_v1(server, name):
    taught, fresh, near_misses = home_commands() if name == "home" else own_commands(name)
    label = f"intent:choice={','.join(sorted({row['intent'] for row in taught}))},other"
    ollaya.teach(name, taught, column="text", label=label, models=pools.models())
    questions = server.post("/api/show", {"model": name}).json["questions"]

    def choice(state):
        body = {"model": name, "state": state, "questions": questions}
        return server.post("/v1/systemone", body).json["answers"]["intent"]["choice"]

    right = sum(choice(row["text"]) == row["intent"] for row in fresh) / len(fresh)
    fired = [text for text in near_misses if choice(text) != "other"]
    print(f"\n{name}: {right:.3f} right; of {len(near_misses)} near misses these fire: {fired}")
    assert right >= 0.85
    assert len(fired) <= 0.35 * len(near_misses)
    assert not [text for text in fired if text.startswith(("don't", "do not", "unlock my"))]
