"""`export`, `import`, `verify` and `prune`."""

import io
import json
import tarfile

import pytest

from ollaya.sources import archive, upkeep
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.util.errors import OllayaError, OperationInProgress
from tests.support.stores import QUESTIONS, TICKET, store_at


def test_a_router_travels_with_its_targets_and_answers_alike_offline(
    tiny_server, start_server, tmp_path
):
    tiny_server.cli("export", "laya", "-o", tmp_path / "laya.tar")
    elsewhere = start_server()
    elsewhere.cli("import", tmp_path / "laya.tar")
    assert elsewhere.names() == ["laya:en", "laya:latest", "modern:latest"]
    for state in TICKET, "Где заказ":
        assert (
            elsewhere.decide("laya", state, QUESTIONS)["answers"]
            == tiny_server.decide("laya", state, QUESTIONS)["answers"]
        )
    assert elsewhere.cli("verify").stdout.count("is intact") == 3


def repacked(change):
    def spoil(data):
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            members = {info.name: tar.extractfile(info).read() for info in tar}
        change(members, max(members, key=lambda name: len(members[name])))
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
            for name, content in members.items():
                info = tarfile.TarInfo(name)
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
        return packed.getvalue()

    return spoil


def renamed(members, _):
    members["ollaya.json"] = members["ollaya.json"].replace(b"nli:latest", b"../../escaped")


SPOILED = {
    "cut short": lambda data: data[: len(data) // 2],
    "not a tar": lambda data: b"x" * 600,
    "a wrong byte": repacked(
        lambda members, largest: members.update({largest: members[largest][:-1] + b"!"})
    ),
    "a blob missing": repacked(lambda members, largest: members.pop(largest)),
    "a name with a path": repacked(renamed),
    "a later format": repacked(
        lambda members, _: members.update(
            {"ollaya.json": json.dumps({"format": 2, "models": []}).encode()}
        )
    ),
}


@pytest.fixture
def importing(tiny_root, tmp_path):
    source, target, path = (
        store_at(tiny_root / "models"),
        store_at(tmp_path / "a/b/models"),
        tmp_path / "m.tar",
    )
    archive.export(source, source.settings.name("nli"), path, Progress())

    def run(spoil):
        path.write_bytes(spoil(path.read_bytes()))
        archive.import_archive(target, path, Progress())

    return run, target


@pytest.mark.parametrize("case", SPOILED)
def test_a_bad_archive_installs_nothing(importing, case):
    run, store = importing
    with pytest.raises(OllayaError):
        run(SPOILED[case])
    assert [*store.names(), *store.blobs.glob("*")] == []


def test_stray_members_are_never_written(importing, tmp_path):
    run, store = importing
    run(
        repacked(
            lambda members, _: members.update({"../../escaped": b"x", "blobs/../../escaped": b"x"})
        )
    )
    assert len(store.names()) == 1
    assert list(tmp_path.rglob("escaped")) == []


def test_manifests_behind_a_link_keep_their_blobs(store, tmp_path):
    folder = store.manifest_path(store.settings.name("encoder")).parent
    folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    store.delete(store.settings.name("flan"))
    assert {problem for _, problem in upkeep.verify(store)} == {None}


def test_prune(store):
    kept = set(store.root.glob("[bc]*/*"))
    (store.root / "cache/graph-ab-fp32-old").mkdir()
    for path in (
        f"blobs/sha256-{'a' * 64}",
        f"blobs/sha256-{'b' * 64}-partial",
        "blobs/.12-partial",
        "cache/graph-ab-fp32-old/x",
    ):
        (store.root / path).write_bytes(bytes(10_000))
    with store.adding(), pytest.raises(OperationInProgress):
        upkeep.prune(store)
    assert upkeep.prune(store) >= 40_000
    assert set(store.root.glob("[bc]*/*")) == kept


def test_a_delete_beside_a_writer_removes_nothing_until_the_writer_is_done(store):
    shared, other = (store.model(store.settings.name(name)) for name in ("nli", "flan"))
    with store.writing(name := store.settings.name("arriving")):
        for model in shared, other:
            store_at(store.root).delete(model.name)
        store.write_manifest(name, shared.manifest_bytes)
    assert all(map(store.has_blob, shared.manifest.blobs))
    assert not store.has_blob(other.manifest.first(Kind.WEIGHTS))
