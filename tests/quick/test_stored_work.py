"""What users have made is not replaced, broken or shown to others by the way."""

import json
import stat

import pytest

import ollaya
from ollaya.sources import archive, upkeep
from ollaya.store.progress import Progress
from ollaya.store.projects import Projects
from ollaya.util.errors import BadFlags
from tests.support.servers import run_cli
from tests.support.stores import QUESTIONS, TICKET, derive, store_at, ticket_rows

CORRECTION = [{"text": "hello there", "team": "other"}]
TWO_QUESTIONS = {key: QUESTIONS[key] for key in ("team", "refund")}


def teach(store, rows, **more):
    asked = {"column": "text", "label": "team", "encoder": "encoder", "models": store.root}
    ollaya.teach("desk", rows, **asked | more)
    return model(store, "desk")


def model(store, name):
    return store.model(store.settings.name(name))


def is_private(path):
    return not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.parametrize("replacement", ["import", "copy", "create"])
def test_whatever_replaces_a_taught_model_keeps_it(store, tmp_path, replacement):
    first = teach(store, ticket_rows(30))
    archive.export(store, first.name, tmp_path / "desk.tar", Progress())
    corrected = teach(store, CORRECTION, add=True)
    if replacement == "import":
        archive.import_archive(store, tmp_path / "desk.tar", Progress())
    elif replacement == "copy":
        store.copy(first.name.previous, first.name)
    else:
        derive(store, "desk", "nli")
    assert model(store, "desk").digest != corrected.digest
    assert model(store, "desk:previous").digest == corrected.digest
    assert dict(upkeep.verify(store))[first.name.previous] is None


def test_a_fallback_is_removed_only_with_or_after_its_cascade(store, start_server):
    derive(store, "front", "encoder", fallback="nli")
    server = start_server()
    refused = server.delete("nli")
    assert refused.error == (400, "INVALID_INPUT")
    assert "front" in refused.json["error"]
    server.cli("rm", "nli", "front")
    assert not {"nli:latest", "front:latest"} & set(server.names())


def test_a_cascades_threshold_holds_for_its_fallback_too(store):
    derive(store, "front", "encoder", fallback="nli", parameters={"min_confidence": 0.9999})
    with ollaya.load("front", models=store.root) as cascade:
        answer = cascade.decide(TICKET, QUESTIONS).answers["refund"]
    assert answer.model == "nli:latest"
    assert answer.abstain == "low_confidence"


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_a_model_and_its_export_are_as_readable_as_its_rows(store, tmp_path, mode):
    rows = tmp_path / "rows.jsonl"
    rows.write_text("".join(json.dumps(row) + "\n" for row in ticket_rows(30)))
    rows.chmod(mode)
    teach(store, rows)
    taught = teach(store, CORRECTION, add=True)
    archive.export(store, taught.name, tmp_path / "desk.tar", Progress())
    other = store_at(tmp_path / "other")
    archive.import_archive(other, tmp_path / "desk.tar", Progress())
    blobs = [each.blob_path(layer) for each in (store, other) for layer in taught.layers_from_rows]
    assert len(blobs) == 6
    assert {is_private(path) for path in [*blobs, tmp_path / "desk.tar"]} == {mode == 0o600}


def test_add_takes_another_name_for_the_models_own_encoder(store):
    teach(store, ticket_rows(30))
    store.copy(store.settings.name("encoder"), store.settings.name("alias"))
    derive(store, "narrow", "encoder", parameters={"precision": "int8"})
    assert "31 rows" in teach(store, CORRECTION, add=True, encoder="alias").config.description
    with pytest.raises(BadFlags, match="own encoder"):
        teach(store, CORRECTION, add=True, encoder="narrow")


def test_prune_frees_an_upload_that_was_cut_off_but_none_in_progress(store):
    with Projects(store).new_folder(".csv", 1) as folder:
        folder.rows.write_text("text\n")
        upkeep.prune(store)
        assert folder.rows.exists()
    folder.path.mkdir()
    folder.rows.write_bytes(bytes(100_000))
    assert upkeep.prune(store) >= 100_000
    assert not folder.path.exists()


def label(store, tmp_path, rows=None, **more):
    asked = {"column": "text", "questions": TWO_QUESTIONS, "encoder": "encoder", **more}
    return ollaya.label(
        rows or ticket_rows(30), tmp_path / "labels.csv", models=store.root, **asked
    )


def test_a_second_labeller_of_one_file_is_refused(store, tmp_path):
    first = label(store, tmp_path)
    (tmp_path / "rows.txt").write_text("money back\nbug crash\n")
    flags = "--labels", tmp_path / "labels.csv", "--encoder", "encoder", "--next", "1"
    second = run_cli(
        tmp_path, "label", tmp_path / "rows.txt", *flags, models=store.root, check=False
    )
    assert "being labelled by another program" in second.stderr
    first.answer(first.next(1)[0], "team", "billing")
    assert first.labelled_rows == 1


def test_a_row_that_is_skipped_after_one_answer_stays_skipped(store, tmp_path):
    labelling = label(store, tmp_path)
    (row,) = labelling.next(1)
    labelling.answer(row, "team", "billing")
    labelling.skip(row)
    again = label(store, tmp_path)
    assert row.state not in [each.state for each in again.next(30)]
    assert again.labelled_rows == 1


@pytest.mark.parametrize(("text", "shown"), [(None, "money"), ("raw", "<p>money</p>")])
def test_labelling_takes_a_text_mode(store, tmp_path, text, shown):
    rows = [{"text": "<p>money</p>"}, {"text": "bug"}]
    assert shown in [row.state for row in label(store, tmp_path, rows, text=text).next(2)]


def test_a_project_takes_lines_of_text_and_a_text_mode(store, start_server):
    server = start_server()
    project = server.post("/api/projects/create?name=in.txt", b"<p>money, back</p>\nbug\n").json
    named = {"project": project["id"]}
    asked = {"text_columns": ["text"], "questions": TWO_QUESTIONS, "encoder": "encoder"}
    assert server.post("/api/projects/update", named | asked | {"text": "raw"}).status == 200
    rows = server.post("/api/projects/next", named | {"count": 5}).json["rows"]
    assert sorted(row["state"] for row in rows) == ["<p>money, back</p>", "bug"]
