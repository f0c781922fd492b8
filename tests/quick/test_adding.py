"""Teaching a model further, keeping the one that it replaces, and tags."""

import json
import shutil
import zipfile

import pytest

import ollaya
from ollaya.store.manifest import Kind
from tests.support import released, tiny_vision
from tests.support.pools import write_rows
from tests.support.servers import run_cli
from tests.support.stores import QUESTIONS, derive, ticket_rows

ROWS = ticket_rows(60)
NEW = [{"text": f"customer angry today {n} {'a ' * n}", "team": "sales"} for n in range(6)]


def teach(store, rows, name="m", **options):
    given = {} if options.get("add") else {"column": "text", "label": "team", "encoder": "encoder"}
    return ollaya.teach(name, rows, models=store.root, **given | options)


def answers(store, name, rows):
    with ollaya.load(name, models=store.root) as model:
        return [each.answers["team"] for each in model.decide_many(row["text"] for row in rows)]


def stored(store, name):
    return store.model(store.settings.name(name))


@pytest.mark.parametrize("options", [{"precision": 0.9}, {"base": "nli"}])
def test_adding_is_teaching_all_the_rows(store, options):
    teach(store, ROWS[:40], **options)
    report = teach(store, ROWS[40:], add=True)
    teach(store, ROWS, "whole", **options)
    assert report.rows == 60
    for added, whole in zip(
        answers(store, "m", ROWS + NEW), answers(store, "whole", ROWS + NEW), strict=True
    ):
        assert added.probabilities == pytest.approx(whole.probabilities, abs=0.01)
        assert added.abstain == whole.abstain
    assert (
        stored(store, "m").decision["thresholds"].keys()
        == stored(store, "whole").decision["thresholds"].keys()
    )


def test_corrections_and_a_new_label(store):
    teach(store, ROWS)
    derive(store, "m", "m", parameters={"min_confidence": 0.3}, fallback="nli")
    changed = {"text": ROWS[0]["text"].upper(), "team": "other"}
    report = teach(store, [*NEW, changed], add=True)
    added = report.details["added"]
    assert added["changed_labels"] == [
        {"row": "row 6", "question": "team", "from": "billing", "to": "other"}
    ]
    figures = added["questions"]["team"]
    assert (figures["earlier_rows"]["rows"], figures["earlier_rows"]["before"]) == (59, 1)
    assert figures["new_rows"]["before"] <= 1 / 7 < figures["new_rows"]["after"]
    assert report.rows == 66
    assert {each.choice for each in answers(store, "m", NEW)} == {"sales"}
    model = stored(store, "m")
    assert (model.parameters.min_confidence, str(model.fallback)) == (0.3, "nli:latest")


def test_the_kept_rows_hold_no_text(store):
    teach(store, ROWS)
    with zipfile.ZipFile(store.blob_path(stored(store, "m").manifest.first(Kind.ROWS))) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"team" in content
    assert b"charged" not in content


def test_photos_can_be_added(store, tmp_path):
    first, second = (tmp_path / name for name in ("first", "second"))
    tiny_vision.photo_folder(first)
    tiny_vision.photo_folder(second, 2, first_seed=50)
    before = ollaya.teach("m", first, encoder="dino", models=store.root).rows
    assert ollaya.teach("m", second, add=True, models=store.root).rows == before * 4 // 3


def test_the_replaced_model_stays_until_its_name_is_removed(store, start_server, tmp_path):
    teach(store, ROWS)
    first = stored(store, "m").digest
    write_rows(tmp_path / "few.csv", ROWS[:12])
    server, flags = start_server(), ["--column", "text", "--label", "team", "--encoder", "encoder"]
    for _ in range(2):
        said = server.cli("teach", "m", tmp_path / "few.csv", *flags).stderr
    assert "ollaya cp m:previous m:latest" in said
    server.cli("cp", "m:previous", "m")
    assert stored(store, "m").digest == first
    server.cli("rm", "m")
    assert not [name for name in server.names() if name.startswith("m:")]


def test_each_tag_has_its_own_previous(store):
    assert [teach(store, ROWS[:n], "m:v2").details["previous"] for n in (20, 30)] == [
        None,
        "m:v2-previous",
    ]


def test_an_earlier_releases_model_says_what_to_teach_again(tmp_path):
    shutil.copytree(released.FIXTURES / "store", tmp_path / "models")
    with pytest.raises(ollaya.OllayaError, match=r"ollaya teach taught FIRST\.csv NEW\.csv"):
        ollaya.teach("taught", ROWS, add=True, models=tmp_path / "models")


def test_without_labels_it_is_unmeasured_and_never_sure(store):
    asked = {"team": QUESTIONS["team"]}
    report = teach(store, None, label=(), questions=asked, unlabelled=ROWS)
    assert (report.questions, report.details["unmeasured"]) == ({}, ["team"])
    assert "unmeasured" in stored(store, "m").config.description
    assert max(max(each.probabilities.values()) for each in answers(store, "m", ROWS)) < 0.9
    assert teach(store, ROWS[:30], add=True).details["unlabelled_rows"] == 30


def test_our_own_output_and_a_teacher_are_not_taken_for_labels(store, start_server, tmp_path):
    teach(store, ROWS)
    write_rows(tmp_path / "in.csv", [{"text": row["text"]} for row in ROWS])
    start_server().cli("run", "m", "--input", "in.csv", "--output", "out.csv", cwd=tmp_path)
    assert "output of `ollaya run`" in teach(store, tmp_path / "out.csv", "n").warnings[0]
    assert "is not accuracy" in teach(store, ROWS, "n", teacher="m").warnings[-1]


@pytest.mark.parametrize("joined", [";".join, " | ".join, str, list])
def test_several_tags_to_a_row(store, tmp_path, joined):
    tags = {"billing": ["Money", "text"], "technical": ["bug", "text"], "other": []}
    rows = [{"text": row["text"], "tags": joined(tags[row["team"]])} for row in ROWS]
    report = teach(store, rows, label="tags:multi")
    assert {key: each.classes["true"]["rows"] for key, each in report.questions.items()} == {
        "bug": 20,
        "Money": 20,
        "tags_text": 40,
    }
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    flags = "--label", "tags:multi", "--format", "json"
    result = run_cli(tmp_path, "eval", "m", tmp_path / "rows.jsonl", *flags, models=store.root)
    assert [each["accuracy"] for each in json.loads(result.stdout)["questions"].values()] == [1] * 3
    assert teach(store, [{"text": "the app", "tags": "bug"}], add=True).rows == 61


def test_a_released_model_can_be_added_to(tmp_path):
    shutil.copytree(released.FIXTURES / "store", tmp_path / "models")
    report = ollaya.teach("taught:rows", NEW, add=True, models=tmp_path / "models")
    assert (report.rows, report.details["unlabelled_rows"]) == (18, 12)


def test_adding_reads_the_columns_that_the_model_was_taught_on(store, tmp_path):
    write_rows(tmp_path / "first.csv", [{"text": row["text"], "team": row["team"]} for row in ROWS])
    write_rows(tmp_path / "more.csv", [{"id": 7, "text": ROWS[0]["text"], "team": "other"}])
    teach(store, tmp_path / "first.csv", column=())
    added = teach(store, tmp_path / "more.csv", add=True).details["added"]
    assert len(added["changed_labels"]) == 1
    assert added["questions"]["team"]["new_rows"] is None


def test_a_fallback_is_never_lost_in_silence(store):
    for name in "m", "large":
        teach(store, ROWS, name)
    derive(store, "m", "m", fallback="large")
    assert "large:latest cannot answer team" in " ".join(teach(store, NEW, add=True).warnings)
    assert "has no FALLBACK" in " ".join(teach(store, ROWS).warnings)
