"""Teaching from photos, on the tiny encoder."""

import csv
import json
import shutil

import pytest
from PIL import Image

import ollaya
from tests.support.tiny_vision import COLOURS, photo, photo_folder


@pytest.fixture
def folder(tmp_path):
    return photo_folder(tmp_path / "photos")


def test_a_folder_for_each_label(tiny_server, folder, tmp_path):
    for stray in ".DS_Store", "red/._0.jpg", "red/notes.txt":
        (folder / stray).write_bytes(b"x")
    (folder / "blue/empty.JPG").touch()
    (folder / "blue/cut.jpg").write_bytes(photo(COLOURS["blue"], 99)[:700])
    shutil.copy(folder / "red/0.jpg", folder / "red/copy.jpeg")
    result = tiny_server.cli("teach", "colours", folder, "--encoder", "dino", "--format", "json")
    assert "skipped 3 files that are no JPEG, PNG or WebP photo, such as red/notes" in result.stderr
    assert "empty.JPG" in result.stderr
    assert "cut.jpg: image 1 is a corrupt JPEG" in result.stderr
    figures = json.loads(result.stdout)["questions"]["label"]
    assert figures["rows"] == 18
    assert figures["accuracy"] == 1

    fresh = photo_folder(tmp_path / "fresh", 2, first_seed=50)
    assert tiny_server.cli("run", "colours", "--image", fresh / "green/50.jpg").stdout.startswith(
        "label  green"
    )
    blind = tiny_server.post("/api/decide", {"model": "colours", "state": "green"})
    assert blind.issues == [(("images",), "missing")]

    tiny_server.cli("run", "colours", "--input", fresh, "--output", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == [row["image"].split("/")[0] for row in rows]
    assert len(rows) == 6

    (fresh / "red/50.jpg").rename(fresh / "blue/wrong.jpg")
    tiny_server.cli("eval", "colours", fresh, "--report", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().count('src="data:image/jpeg;base64,') == 1


def test_a_table_of_paths_and_python(store, folder, tmp_path):
    paths = sorted(folder.glob("*/*"))
    lines = [f"{n},photos\\{p.parent.name}\\{p.name},{p.parent.name}" for n, p in enumerate(paths)]
    (tmp_path / "t.csv").write_text("\n".join(["id,file,colour", *lines, "99,gone.jpg,red"]))
    given = {"label": "colour", "encoder": "dino", "models": store.root}
    report = ollaya.teach("colours", tmp_path / "t.csv", column="file", **given)
    assert report.rows == 18
    assert "skipped 1 photo" in report.warnings[0]
    rows = [{"photo": path, "colour": path.parent.name} for path in paths]
    assert ollaya.teach("based", rows, base="smol", **given).questions["colour"].accuracy == 1
    with ollaya.load("colours", models=store.root) as model:
        near = model.decide(images=[Image.new("RGB", (9, 9), COLOURS["blue"])])
        far = model.decide(images=[photo((220, 220, 30), kind="PNG")])
    assert near.answers["colour"].choice == "blue"
    assert far.answers["colour"].abstain == "out_of_scope"


def test_photos_and_text_are_not_mixed_up(store, folder):
    with pytest.raises(ollaya.OllayaError, match="reads only text"):
        ollaya.teach("t", folder, encoder="encoder", models=store.root)
    with pytest.raises(ollaya.OllayaError, match="takes none"):
        ollaya.evaluate("nli", folder, preset="triage", models=store.root)
    rows = [{"text": f"row {n}", "label": n % 2} for n in range(12)]
    with pytest.raises(ollaya.OllayaError, match="is for photos"):
        ollaya.teach("t", rows, label="label", encoder="dino", models=store.root)
