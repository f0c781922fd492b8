"""The hub's and registries' ways, on a loopback mock."""

import json

import pytest
from attrs import evolve

import ollaya
from ollaya.settings import HUB_URL, Settings
from ollaya.sources.hub import HubRepository
from ollaya.sources.pull import pull
from ollaya.sources.web import FetchFailed, Patience, Web
from ollaya.store.progress import Progress
from ollaya.util.errors import ModelNotFound, RegistryError, UnsupportedModel
from tests.support import pictures
from tests.support.registry import Registry, digest
from tests.support.servers import free_port, run_cli
from tests.support.stores import QUESTIONS, TICKET, store_at

TREE = f"/api/models/a/b/tree/{'c' * 40}?recursive=true"
DRAFTS = [
    "mtp-m-Q8_0",
    "eagle3-m-Q8_0",
    "dflash-m-Q8_0",
    "MTP/dspark-m-Q8_0",
    "imatrix_x",
    "m.imatrix",
]


def chosen(registry, name="hf.co/a/b"):
    settings = Settings(hub_url=registry.url)
    recipe = HubRepository(settings.name(name), Web(settings), Progress()).recipe()
    return recipe.files[0].urls[0].rpartition("/")[2]


@pytest.mark.parametrize(
    ("tag", "files", "expected"),
    [
        ("", ["z-Q8_0"], "z-Q8_0"),
        (":Q8_0", ["z-Q8_0"], "z-Q8_0"),
        ("", ["z-IQ3_S-imatrix"], "z-IQ3_S-imatrix"),
        (":Q8_0", ["m-Q8_0-00001-of-00002", "m-Q8_0"], "m-Q8_0"),
        ("", ["m-Q8_0-00001-of-00002", "m-Q4_K_M"], "m-Q4_K_M"),
    ],
)
def test_the_gguf_that_is_the_whole_model(registry, tag, files, expected):
    registry.publish_on_hub("a/b", {f"{name}.gguf": b"x" for name in [*DRAFTS, *files]})
    assert chosen(registry, f"hf.co/a/b{tag}") == f"{expected}.gguf"


def test_a_listing_of_several_pages(registry):
    registry.publish_on_hub("a/b", {"m.gguf": b"x"})
    registry.files[f"{TREE}&cursor=2"], registry.files[TREE] = registry.files[TREE], b"[]"
    registry.headers[TREE] = {"Link": f'<{registry.url}{TREE}&cursor=2>; rel="next"'}
    assert chosen(registry) == "m.gguf"


def test_a_gated_repository_is_called_that(registry):
    registry.publish_on_hub("a/b", {})
    masked = {"type": "file", "path": "m.gguf", "lfs": {"oid": "*" * 64, "size": 9}}
    registry.files[TREE] = json.dumps([masked]).encode()
    with pytest.raises(RegistryError, match=r"is gated.*OLLAYA_HF_TOKEN"):
        chosen(registry)


@pytest.mark.parametrize("header", [{"Retry-After": "55"}, {"RateLimit": '"api";r=0;t=55'}])
def test_a_rate_limit_is_waited_out(registry, header):
    registry.files["/x"], registry.faults["/x"], registry.headers["/x"] = b"ok", [429], header
    waits = []
    assert Web(Settings()).read(f"{registry.url}/x", 9, waits.append) == b"ok"
    assert waits == [55]
    registry.faults["/x"], registry.headers["/x"] = [429], {"Retry-After": "3600"}
    with pytest.raises(FetchFailed, match="wait of 3,600 s"):
        Web(Settings()).read(f"{registry.url}/x", 9, waits.append)


def test_the_host_that_failed_is_the_one_named(registry, monkeypatch):
    def failure(url):
        with pytest.raises(FetchFailed) as failed:
            Web(Settings(hub_url=registry.url), Patience(document_retry_waits=())).read(
                url, 9, print
            )
        return str(failed.value)

    closed = f"127.0.0.1:{free_port()}"
    registry.redirects["/x"] = f"http://{closed}/x?signature=secret"
    assert failure(f"{HUB_URL}/x").startswith(f"cannot reach {closed} (to which {registry.host}")
    with Registry() as cdn:
        registry.redirects["/x"], cdn.faults["/x"] = f"{cdn.url}/x", [403]
        assert failure(f"{HUB_URL}/x").endswith("sends its downloads) answered 403")
    monkeypatch.setenv("https_proxy", f"http://user:secret@{closed}")
    monkeypatch.setenv("no_proxy", "")
    message = failure("https://registry.invalid/x")
    assert message.startswith(f"cannot reach registry.invalid through the proxy {closed}:")


def test_a_token_that_was_set_after_the_server_started(registry, start_server, tmp_path):
    server = start_server(hf_endpoint=registry.url)
    for tokens in {"HF_TOKEN": "hub"}, {"hf_token": "late"}:
        run_cli(tmp_path, "pull", "hf.co/a/b", host=server.url, check=False, **tokens)
    assert [seen.headers.get("Authorization") for seen in registry.seen] == [None, "Bearer late"]
    assert "late" not in server.log


def test_the_token_of_hf_auth_login(tmp_path):
    (path := tmp_path / ".cache/huggingface/token").parent.mkdir(parents=True)
    path.write_text("saved\n")
    home = {"HOME": str(tmp_path)}
    assert Settings.from_environment(home).hub_token == "saved"
    assert Settings.from_environment(home | {"HF_TOKEN": "set"}).hub_token == "set"
    assert Settings.from_environment(home | {"HF_ENDPOINT": "http://m"}).hub_token is None
    assert Settings().with_tokens({"x-hf-token": "sent"}).hub_token == "sent"


def test_a_digest_on_a_registry_that_has_only_tags(registry, tiny_root, tmp_path):
    name = registry.publish("m:v1", *registry.layers_of(store_at(tiny_root / "models"), "dino"))
    pin = digest(registry.files["/v2/library/m/manifests/v1"])
    del registry.files[f"/v2/library/m/manifests/{pin}"]
    store = store_at(tmp_path)
    pull(store, store.settings.name(f"{name}@{pin}"), Progress())
    assert store.model(store.settings.name(name)).digest == pin.removeprefix("sha256:")
    with pytest.raises(ModelNotFound):
        pull(store, evolve(store.settings.name(name), digest="0" * 64), Progress())


def test_a_decider_of_the_fork_form_is_refused_before_its_weights(registry, tmp_path):
    graph = pictures._graph(lambda g: {"y": g.input("prefix_ids", "int64", "j").cast("float32")})
    weights = registry.blob("weights", b"gigabytes")
    layers = [registry.blob("graph.onnx", graph.SerializeToString()), weights]
    layers += [registry.blob("tokenizer", b"{}"), registry.blob("decision", pictures.TEXT_DECISION)]
    config = {"model_format": "onnx", "family": "decider"}
    name, store = registry.publish("d", config, layers), store_at(tmp_path)
    with pytest.raises(UnsupportedModel, match="fork form"):
        pull(store, store.settings.name(name), Progress())
    assert not registry.requests_for(registry.path_of(weights))


def test_writing_to_another_store_than_the_servers(start_server, tiny_root, tmp_path):
    server = start_server()
    (tmp_path / "Modelfile").write_text(f"FROM {tiny_root / 'checkpoints/encoder'}")
    given = {"host": server.url, "cwd": tmp_path, "check": False}
    unaware = run_cli(tmp_path / "user", "create", "mine", **given)
    assert unaware.returncode == 1
    assert "reads another store" in unaware.stderr
    assert "success" not in unaware.stderr
    deliberate = run_cli(tmp_path / "user", "create", "mine", models=tmp_path / "own", **given)
    assert deliberate.returncode == 0
    assert "Warning" in deliberate.stderr
    assert "another store" not in server.cli("create", "mine", cwd=tmp_path).stderr


def test_checkpoints_from_the_hub(registry, tiny_root, tmp_path, monkeypatch):
    def files_of(name, prefix=""):
        folder = tiny_root / "checkpoints" / name
        return {
            prefix + path.relative_to(folder).as_posix(): path.read_bytes()
            for path in folder.rglob("*")
            if path.is_file()
        }

    monkeypatch.setenv("HF_ENDPOINT", registry.url)
    registry.publish_on_hub("Acme/Models", files_of("nli") | files_of("laya", "Tuned/"))
    registry.publish_on_hub("acme/t5", files_of("flan"))
    for name, twin in ("hf.co/Acme/Models", "nli"), ("huggingface.co/Acme/Models:tuned", "laya:en"):
        with (
            ollaya.load(name, pull=True, models=tmp_path) as pulled,
            ollaya.load(twin, models=tiny_root / "models") as imported,
        ):
            assert (
                pulled.decide(TICKET, QUESTIONS).answers
                == imported.decide(TICKET, QUESTIONS).answers
            )
    with pytest.raises(UnsupportedModel, match="T5ForConditionalGeneration; Ollaya runs Laya"):
        ollaya.pull("hf.co/acme/t5", models=tmp_path)
    with pytest.raises(ModelNotFound):
        ollaya.pull("hf.co/acme/none", models=tmp_path)
