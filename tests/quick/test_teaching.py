"""`ollaya.teach` and `ollaya.evaluate`, and what the taught models do, on the tiny encoder."""

import json
import random

import numpy as np
import pytest

import ollaya
from ollaya.core.presets import built_in_presets
from ollaya.core.questions import Questions
from ollaya.layouts.taught.questions import taught_as
from ollaya.sources.archive import export, import_archive
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.teaching.fitting import kernel
from ollaya.util.validation import validate
from tests.support.released import FIXTURES
from tests.support.stores import CUES, store_at, ticket_rows

OFF_TOPIC = "A B C D E F"


@pytest.fixture
def teach(store):
    def teach(rows, name="taught", **options):
        options = {"column": "text", "label": "team", "encoder": "encoder"} | options
        return ollaya.teach(name, rows, models=store.root, **options)

    return teach


@pytest.fixture
def decide(store):
    def decide(*states, **options):
        with ollaya.load("taught", models=store.root) as model:
            return [model.decide(state, **options) for state in states]

    return decide


def test_rows_in_memory_make_a_model(teach, decide, store):
    stages = []
    report = teach(ticket_rows(), label=["team", "refund"], progress=lambda *s: stages.append(s))
    assert report.rows == 60
    assert report.questions["team"].accuracy == 1
    assert [each for each in report.warnings if "near-copies" not in each] == []
    assert [stage for stage, done, total in stages if done == total] == [
        "encoding",
        "comparing",
        "fitting",
    ]
    known, unknown = decide("bug crash the bug crash 1", OFF_TOPIC)
    assert known.answers["team"].choice == "technical"
    assert known.answers["refund"].noul < 0.1
    assert known.answers["team"].abstain is None
    assert unknown.answers["team"].abstain == "out_of_scope"

    fresh = [{"text": f"{cue} is {cue} 1 {cue}", "team": team} for team, cue in CUES.items()]
    measured = ollaya.evaluate("taught", fresh, column="text", models=store.root)
    assert measured.questions["team"].accuracy == 1
    assert not any("too good" in warning for warning in measured.warnings)


def test_numpy_values_and_missing_ones(teach):
    rows = [row | {"refund": np.bool_(row["refund"])} for row in ticket_rows()]
    rows[0]["refund"], rows[1]["text"] = float("nan"), None
    report = teach(rows, label="refund")
    assert report.rows == 58
    assert report.warnings[:2] == [
        "skipped 1 row with no text, such as row 1",
        "refund is empty in 1 row, read as no label",
    ]


def test_copies_of_rows_do_not_make_random_labels_look_learnt(teach):
    chance = random.Random(0)
    rows = [row | {"team": chance.choice(["x", "y"])} for row in ticket_rows()]
    copies = [row | {"text": f" {row['text'].upper()}!"} for row in rows]
    report = teach([*rows, *rows, *copies])
    assert report.questions["team"].rows == 60
    assert report.questions["team"].accuracy < 0.7
    assert "no better than guessing" in report.warnings[0]


def test_a_wrong_label_is_listed(teach):
    rows = ticket_rows()
    rows[4]["team"] = "billing"
    (doubt,) = teach(rows).questions["team"].doubtful_labels
    assert doubt["row"] == "row 4"
    assert doubt["answer"] == "technical"


def test_a_precision_stores_a_threshold_that_a_request_can_replace(teach, decide):
    chance = random.Random(0)
    unclear = [
        {"text": f"money bug {code}", "team": chance.choice(["billing", "technical"])}
        # Letters that the tiny vocabulary lacks, so the rows differ in nothing that it reads.
        for code in ("".join(chance.choices("bcdfgkqxz", k=12)) for _ in range(40))
    ]
    figures = teach([*ticket_rows(), *unclear], precision=0.95).questions["team"]
    assert figures.accuracy < 0.9
    assert figures.answered < 0.8
    assert figures.answered_accuracy >= 0.9
    doubtful, clear = decide("money bug qqq", "plan help my plan help 1")
    assert doubtful.answers["team"].abstain == "low_confidence"
    assert clear.answers["team"].abstain is None
    assert decide("money bug qqq", min_confidence=0)[0].answers["team"].abstain is None


def test_the_order_of_keys_changes_nothing(teach, decide):
    teach([row | {"subject": "today"} for row in ticket_rows()], column=["text", "subject"])
    state = {"text": "money bug", "subject": "today", "more": {"a": 1, "b": 2}}
    first, second = decide(
        state, {"more": {"b": 2, "a": 1}, "subject": "today", "text": "money bug"}
    )
    assert first.answers == second.answers


def test_long_texts_are_read_whole(teach, decide):
    notice = "this is the text . " * 110
    report = teach([row | {"text": notice + f"{row['text']} . " * 20} for row in ticket_rows(30)])
    assert report.questions["team"].accuracy == 1
    (whole,) = decide(notice + "bug crash . " * 60)
    assert not whole.state_truncated
    assert whole.answers["team"].choice == "technical"


def test_rows_beyond_the_landmarks_teach_without_making_the_model_larger(teach, store, monkeypatch):
    monkeypatch.setattr(kernel, "MOST_LANDMARKS", 24)
    sizes = []
    for count in 30, 90:
        assert teach(ticket_rows(count)).questions["team"].accuracy == 1
        sizes.append(store.model(store.settings.name("taught")).manifest.first(Kind.HEADS).size)
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)


def test_a_model_with_a_base_stands_alone_and_travels(teach, decide, store, tmp_path):
    assert teach(ticket_rows(), base="duo").questions["team"].accuracy == 1
    (here,) = decide("bug crash")
    assert here.answers["team"].choice == "technical"
    export(store, store.settings.name("taught"), tmp_path / "taught.tar", Progress())
    import_archive(store_at(tmp_path / "other"), tmp_path / "taught.tar", Progress())
    with ollaya.load("taught", models=tmp_path / "other") as model:
        assert model.decide("bug crash").answers == here.answers


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "nli"}, "not an encoder"),
        ({"base": "laya"}, "cannot be a base"),
        ({"precision": 95}, "a share above 0"),
        ({"label": ()}, "name a column of labels"),
        ({"label": "text"}, "named twice"),
        ({"column": "body"}, "no row has any text in body"),
    ],
)
def test_what_cannot_be_taught(teach, options, message):
    with pytest.raises(ollaya.OllayaError, match=message):
        teach(ticket_rows(), **options)


def test_labels_that_are_no_option_and_models_whose_options_differ(teach, store):
    teach([row for row in ticket_rows() if row["team"] != "other"], "two")
    teach(ticket_rows(), "three")
    given = {"column": "text", "models": store.root}
    with pytest.raises(ollaya.OllayaError, match=r"row 2.*--out-of-scope"):
        ollaya.evaluate("two", ticket_rows(), **given)
    alone = ollaya.evaluate("two", ticket_rows(), out_of_scope=True, **given)
    assert alone.details["out_of_scope"] == {"team": {"rows": 20, "declined": 1}}
    both = ollaya.evaluate("two", ticket_rows(), against="three", **given)
    assert both.details["against"]["agreement"]["team"]["accuracies"] == pytest.approx([2 / 3, 1])


def test_damaged_heads_are_a_clear_error(teach, store):
    teach(ticket_rows())
    path = store.manifest_path(store.settings.name("taught"))
    manifest = json.loads(path.read_text())
    layers = {layer["mediaType"]: layer for layer in manifest["layers"]}
    layers[Kind.HEADS] |= {key: layers[Kind.ARCH][key] for key in ("digest", "size")}
    path.write_text(json.dumps(manifest))
    with pytest.raises(ollaya.OllayaError, match="heads"):
        ollaya.load("taught", models=store.root)


def test_a_scarce_level_is_called_by_its_name(store):
    rows = [{"text": row["text"], "stars": 1 + (n < 2)} for n, row in enumerate(ticket_rows(12))]
    report = ollaya.teach("stars", rows, label="stars:score", encoder="encoder", models=store.root)
    assert "stars: fewer than 5 rows for 2 (2); add more" in report.warnings


FORMER_PRESETS = json.loads((FIXTURES / "former_presets.json").read_bytes())


@pytest.mark.parametrize("preset", FORMER_PRESETS)
def test_a_presets_question_is_known_by_its_id_in_an_earlier_releases_words(preset):
    today = built_in_presets()[preset].questions
    for former in validate(FORMER_PRESETS[preset], Questions):
        assert [question.id for question in taught_as(today, former)] == [former.id]
        assert [question.id for question in today if taught_as([former], question)] == [former.id]
