"""Pulls, from registries and hubs that these tests start on loopback."""

import json

import pytest
from attrs import evolve

from ollaya.core.names import Registry as ModelRegistry
from ollaya.settings import HUB_URL
from ollaya.sources import download, library
from ollaya.sources.pull import pull
from ollaya.sources.web import Patience, Web
from ollaya.store.manifest import Kind, Layer
from ollaya.store.progress import Progress
from ollaya.util.errors import (
    DigestMismatch,
    ModelNotFound,
    RegistryError,
    StorageError,
    UnsupportedModel,
)
from tests.support.registry import Registry, digest
from tests.support.servers import finish, free_port, wait_until
from tests.support.stores import QUESTIONS, TICKET, router_recipe, store_at

IMPATIENT = Patience(silence_seconds=0.3, retry_waits=(0, 0), document_retry_waits=(0,))


@pytest.fixture(autouse=True)
def no_graphs(monkeypatch):
    """Building is not what these tests are about."""
    monkeypatch.setattr("ollaya.runner.preparing.prepare", lambda *_: None)


class Published:
    def __init__(self, registry, tiny_root, tmp_path):
        self.registry, self.store = registry, store_at(tmp_path / "models")
        self.config, self.layers = registry.layers_of(store_at(tiny_root / "models"), "nli")
        self.weights = self.layers[0]
        self.path, self.size = registry.path_of(self.weights), self.weights["size"]
        self.name = self.publish()

    def publish(self, name="m"):
        return self.registry.publish(name, self.config, self.layers)

    def pull(self, name=None, **settings):
        store = store_at(self.store.root, **settings)
        pull(
            store,
            store.settings.name(name or self.name),
            Progress(),
            Web(store.settings, IMPATIENT),
        )

    @property
    def ranges(self):
        return [seen.headers.get("Range") for seen in self.registry.requests_for(self.path)]

    @property
    def is_whole(self):
        blob = self.store.blobs / self.weights["digest"].replace(":", "-")
        return (
            bool(self.store.names())
            and blob.read_bytes() == self.registry.files[self.path]
            and not list(self.store.blobs.glob("*partial*"))
        )


@pytest.fixture
def model(registry, tiny_root, tmp_path):
    return Published(registry, tiny_root, tmp_path)


def test_the_stream_and_the_stored_layout(model, start_server, tiny_server):
    server = start_server()
    reply = server.post("/api/pull", {"model": model.name, "insecure": True})
    statuses = [line["status"] for line in reply.lines if "digest" not in line]
    assert statuses == [
        "pulling manifest",
        "verifying sha256 digest",
        "building graph",
        "writing manifest",
        "success",
    ]
    hexadecimal = model.weights["digest"][7:]
    assert {
        "status": f"pulling {hexadecimal[:12]}",
        "digest": model.weights["digest"],
        "total": model.size,
        "completed": model.size,
    } in reply.lines
    assert reply.headers["content-type"] == "application/x-ndjson"
    stored = (
        server.models / "manifests" / model.registry.host.replace(":", "_") / "library/m/latest"
    )
    assert stored.read_bytes() == model.registry.files["/v2/library/m/manifests/latest"]
    assert (
        server.decide(model.name, TICKET, QUESTIONS)["answers"]
        == tiny_server.decide("nli", TICKET, QUESTIONS)["answers"]
    )

    again = server.post("/api/pull", {"model": model.publish("twin")}).lines
    assert len([line for line in again if line.get("digest") == model.weights["digest"]]) == 1
    assert len(model.ranges) == 1
    assert server.post("/api/pull", {"model": f"{model.name}:xl"}).json == {
        "error": (
            f'model "{model.registry.host}/library/m:xl" not found in registry '
            f"{model.registry.host}"
        ),
        "code": "MODEL_NOT_FOUND",
    }
    assert server.post("/api/pull", {"model": "nli:small"}).error == (502, "REGISTRY_ERROR")

    model.layers.append(wrong := model.registry.blob("readme", b"right"))
    model.registry.files[model.registry.path_of(wrong)] = b"wrong"
    assert (
        server.post("/api/pull", {"model": model.publish("bad")}).lines[-1]["code"]
        == "DIGEST_MISMATCH"
    )
    assert server.post("/api/pull", {"model": model.publish("bad"), "stream": False}).error == (
        502,
        "DIGEST_MISMATCH",
    )


def test_pulls_join_block_other_writes_and_stop_with_their_last_client(model, start_server):
    server, body = start_server(), {"model": model.name}
    model.registry.faults[model.path] = [("stall", 1000)]
    ledger = model.store.blobs / f"{model.weights['digest'].replace(':', '-')}-partial.json"
    first, second = (server.begin("POST", "/api/pull", body) for _ in range(2))
    wait_until(lambda: ledger.exists() and json.loads(ledger.read_text())[0]["completed"] == 1000)
    writes = [
        server.delete(model.name),
        server.post("/api/copy", {"source": "x", "destination": model.name}),
        server.post("/api/create", body | {"from": "x"}),
    ]
    assert {reply.error for reply in writes} == {(409, "OPERATION_IN_PROGRESS")}
    first.close()
    assert server.delete(model.name).status == 409
    second.close()
    wait_until(lambda: server.delete(model.name).status == 404)

    restarted = start_server()
    both = [restarted.begin("POST", "/api/pull", body) for _ in range(2)]
    assert [finish(connection).lines[-1] for connection in both] == [{"status": "success"}] * 2
    assert model.ranges == [None, f"bytes=1000-{model.size - 1}"]
    assert model.is_whole is True


def test_retries_keep_their_bytes_and_progress_resets_their_count(model):
    model.registry.faults[model.path] = [
        ("drop", 100),
        503,
        ("stall", 100),
        ("drop", 0),
        ("drop", 100),
        429,
    ]
    model.pull()
    assert [text and int(text[6:].partition("-")[0]) for text in model.ranges] == [
        None,
        100,
        100,
        200,
        200,
        300,
        300,
    ]
    assert model.is_whole


@pytest.mark.parametrize("ignores_ranges", [False, True])
def test_a_large_blob_comes_in_parts_where_ranges_work(model, monkeypatch, ignores_ranges):
    monkeypatch.setattr(download, "PART_BYTES", model.size // 3)
    model.registry.ignores_ranges = ignores_ranges
    model.registry.faults[model.path] = [("drop", 100)]
    model.pull()
    assert model.is_whole is True
    assert (None in model.ranges) == ignores_ranges


@pytest.mark.parametrize(
    ("fault", "tries"), [(("drop", 50), 5), (("stall", 0), 3), (500, 3), (403, 1)]
)
def test_a_source_that_never_recovers_is_an_error(model, fault, tries):
    model.registry.ignores_ranges = True
    model.registry.faults[model.path] = [fault] * 20
    with pytest.raises(RegistryError):
        model.pull()
    assert len(model.ranges) == tries
    assert model.store.names() == []


def test_a_wrong_byte_is_discarded(model):
    right = model.registry.files[model.path]
    model.registry.files[model.path] = right[:-1] + b"!"
    with pytest.raises(DigestMismatch):
        model.pull()
    assert not model.store.names()
    assert not list(model.store.blobs.glob(f"*{model.weights['digest'][7:]}*"))


@pytest.mark.parametrize(("saved", "requests"), [("right", 1), ("lost", 2)])
def test_the_originals_partial_files_resume(model, saved, requests):
    half = model.size // 2
    partial, ledger = download.partial_paths(
        model.store, Layer("", model.weights["digest"], model.size)
    )
    partial.parent.mkdir(parents=True)
    partial.write_bytes(
        model.registry.files[model.path][: half if saved == "right" else 0].ljust(model.size, b"\0")
    )
    ledger.write_text(
        json.dumps(
            [
                {"offset": 0, "size": half, "completed": half},
                {"offset": half, "size": model.size - half, "completed": 0},
            ]
        )
    )
    model.pull()
    assert model.is_whole is True
    assert model.ranges[0] == f"bytes={half}-{model.size - 1}"
    assert len(model.ranges) == requests


def test_pulling_again_mends_a_damaged_blob(model):
    model.pull()
    (model.store.blobs / model.weights["digest"].replace(":", "-")).write_bytes(bytes(model.size))
    model.pull()
    assert model.is_whole


def test_a_blob_without_urls_comes_from_the_registry(model):
    del model.weights["urls"]
    model.registry.redirects[f"/v2/library/m/blobs/{model.weights['digest']}"] = model.path
    model.pull(model.publish())
    assert model.is_whole


def test_a_name_pinned_by_digest(model):
    manifests = "/v2/library/m/manifests/"
    pin, other = digest(model.registry.files[manifests + "latest"]), digest(b"")
    model.pull(f"{model.name}@{pin}")
    assert [name.tag for name in model.store.names()] == [pin.replace(":", "-")]
    model.pull(f"{model.name}:t@{pin}")
    assert model.store.model(model.store.settings.name(f"{model.name}:t@{pin}")).digest == pin[7:]
    with pytest.raises(ModelNotFound):
        model.store.model(model.store.settings.name(f"{model.name}:t@{other}"))
    model.registry.files[manifests + other] = model.registry.files[manifests + pin]
    with pytest.raises(DigestMismatch):
        model.pull(f"{model.name}@{other}")


def test_a_router_brings_its_targets_and_a_configured_registry_replaces_the_library(model):
    def publish_router(name, *targets):
        recipe = router_recipe(*targets)
        model.registry.publish(
            name, recipe.config, [model.registry.blob("router", recipe.made[Kind.ROUTER])]
        )

    model.publish("laya:en")
    publish_router("laya", "laya:en", "m")
    publish_router("nested", "m", "laya")
    home = ModelRegistry.parse(model.registry.url)
    with pytest.raises(RegistryError, match="router too"):
        model.pull("nested", registry=home)
    model.pull("laya", registry=home)
    assert list(map(str, store_at(model.store.root, registry=home).names())) == [
        "laya:en",
        "laya:latest",
        "m:latest",
    ]


def test_graphs_that_will_not_load_are_skipped(model):
    fp32, fp16 = (
        model.registry.blob("graph.onnx", p.encode(), annotations={"org.ollaya.precision": p})
        for p in ("fp32", "fp16")
    )
    model.layers += [fp32, fp16]

    def fetched():
        return [
            bool(model.registry.requests_for(model.registry.path_of(graph)))
            for graph in (fp32, fp16)
        ]

    model.pull(model.publish())
    assert fetched() == [False, False]
    model.layers = [layer for layer in model.layers if not layer["mediaType"].endswith("arch")]
    model.pull(model.publish())
    assert fetched() == [True, False]


@pytest.mark.parametrize(
    ("config", "weights", "error"),
    [
        ({"model_format": "adapter"}, {}, UnsupportedModel),
        ({"layout": "kev-pointer-v1"}, {}, UnsupportedModel),
        ({}, {"size": 10**15}, StorageError),
        ({}, {"size": -1}, RegistryError),
        ({}, {"digest": "sha256:../../../escaped"}, RegistryError),
        ({}, {"mediaType": "application/vnd.ollaya.decision", "size": 10**9}, RegistryError),
        ({"family": None}, {}, RegistryError),
    ],
)
def test_refused_before_the_large_download(model, config, weights, error):
    model.config |= config
    model.weights |= weights
    with pytest.raises(error):
        model.pull(model.publish())
    assert not model.ranges


def test_gguf_without_the_extra_is_refused_with_the_remedy(model, monkeypatch):
    monkeypatch.setattr("ollaya.backends.llama.backend.find_spec", lambda _: None)
    with pytest.raises(UnsupportedModel, match=r"pip install .*\[gguf\]"):
        model.pull("winnow:e2b", hub_url=model.registry.url)
    assert not model.registry.seen


@pytest.mark.parametrize("manifest", [b"<html>", b"[]", b"{}", b"{}".ljust(2 << 20)], ids=range(4))
def test_a_malformed_manifest(model, manifest):
    with pytest.raises(RegistryError):
        model.pull(model.registry.publish_bytes("m", manifest))


@pytest.mark.parametrize("by_redirect", [False, True])
def test_a_manifest_cannot_name_a_local_file(model, tmp_path, by_redirect):
    (local := tmp_path / "local").write_bytes(model.registry.files[model.path])
    if by_redirect:
        model.registry.redirects[model.path] = local.as_uri()
    else:
        model.weights["urls"] = [local.as_uri()]
    with pytest.raises(RegistryError):
        model.pull(model.publish())


def test_the_token_goes_to_the_hub_and_to_no_other_host(model):
    with Registry() as hub:
        model.weights["urls"] = [f"{HUB_URL}/o/r/resolve/c/weights"]
        hub.redirects = {
            "/o/r/resolve/c/weights": "/moved",
            "/moved": model.registry.url + model.path,
        }
        model.pull(model.publish(), hub_url=hub.url, hub_token="secret")
    assert [seen.headers["Authorization"] for seen in hub.seen] == ["Bearer secret"] * 2
    assert model.is_whole
    assert not any("Authorization" in seen.headers for seen in model.registry.seen)


def test_a_proxy_serves_other_hosts_and_never_loopback(model, monkeypatch):
    model.weights["urls"] = ["http://weights.invalid/w"]
    with Registry() as proxy:
        proxy.files["http://weights.invalid/w"] = model.registry.files[model.path]
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        model.pull(model.publish())
    assert [seen.path for seen in proxy.seen] == ["http://weights.invalid/w"]
    assert model.is_whole is True


def test_an_unreachable_registry(model):
    with pytest.raises(RegistryError, match="cannot reach"):
        model.pull(f"http://127.0.0.1:{free_port()}/library/m")


def test_a_library_model_needs_only_the_hub(model, monkeypatch):
    real_recipe = library.recipe

    def with_tiny_files(name, _):
        recipe = real_recipe(name)
        for pinned, served in zip(recipe.files, model.layers, strict=False):
            model.registry.redirects[pinned.urls[0].removeprefix(HUB_URL)] = model.registry.path_of(
                served
            )
        return evolve(
            recipe,
            files=[
                evolve(p, digest=s["digest"], size=s["size"])
                for p, s in zip(recipe.files, model.layers, strict=False)
            ],
        )

    monkeypatch.setattr(library, "recipe", with_tiny_files)
    model.pull("nli:small", hub_url=model.registry.url)
    assert (model.store.root / "manifests/ollaya.dev/library/nli/small").exists()
    model.registry.seen.clear()
    model.pull("nli:small-int8", hub_url=model.registry.url)
    assert not model.registry.seen
