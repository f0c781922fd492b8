"""The self-test after a pull, on real weights."""

import copy
import hashlib
import io
import shutil

import numpy as np
import pytest

from ollaya.networks.tensors import read_header
from ollaya.sources import library
from ollaya.sources.pull import pull
from ollaya.store.progress import Progress
from ollaya.util import machine
from ollaya.util.errors import SelfTestFailed
from tests.support import real
from tests.support.servers import Server
from tests.support.stores import store_at

NAME = "nli:small"


@pytest.fixture
def entry(monkeypatch):
    """`nli:small`'s entry, which a test may change."""
    tags, read = library._tags("nli"), library._tags
    monkeypatch.setattr(
        library, "_tags", lambda model: copy.deepcopy(tags) if model == "nli" else read(model)
    )
    return tags["small"]


@pytest.fixture
def store(tmp_path, registry):
    """An empty store that has the real blobs, so that nothing but a changed file is downloaded."""
    cached, own = real.library_store(NAME), store_at(tmp_path / "models", hub_url=registry.url)
    own.blobs.mkdir(parents=True)
    for layer in cached.model(cached.settings.name(NAME)).manifest.layers:
        own.blob_path(layer).symlink_to(cached.blob_path(layer))
    yield own
    shutil.rmtree(own.root)


def pulled(store):
    lines = []
    pull(store, store.settings.name(NAME), Progress(lines.append))
    return lines


def test_a_sound_pull_passes_once(store):
    assert {"status": "nli:small passed its 11 known cases"} in pulled(store)
    assert {"status": "testing its answers"} not in pulled(store)


def test_swapped_labels_fail_the_pull(store, entry):
    classes = entry["decision"]["classes"]
    classes["entailment"], classes["not_entailment"] = (
        classes["not_entailment"],
        classes["entailment"],
    )
    with pytest.raises(SelfTestFailed, match=r"in the case [a-z-]+ it answered \w+, where"):
        pulled(store)
    assert store.names() == []


def test_one_scrambled_tensor_fails_the_pull(store, entry, registry):
    pin = entry["files"][0]
    data = bytearray((store.blobs / f"sha256-{pin['sha256']}").read_bytes())
    tensors = read_header(io.BytesIO(data), len(data))
    tensor = tensors["deberta.encoder.layer.3.attention.self.value_proj.weight"]
    np.random.default_rng(0).shuffle(np.frombuffer(data, np.float32, tensor.count, tensor.offset))
    registry.publish_on_hub(entry["repository"], {pin["path"]: bytes(data)})
    entry["commit"], pin["sha256"] = "c" * 40, hashlib.sha256(data).hexdigest()
    with pytest.raises(SelfTestFailed, match="in the case"):
        pulled(store)
    assert store.names() == []


def test_a_drift_warns(store, entry):
    entry["calibration"] = {"temperature": [1.2, 1.2, 1.2]}
    (warning,) = (line["status"] for line in pulled(store) if line.get("warning"))
    assert "has drifted" in warning
    assert store.names() == [store.settings.name(NAME)]


def test_without_the_memory_it_is_not_tested(store, monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 10**8)
    (warning,) = (line["status"] for line in pulled(store) if line.get("warning"))
    assert "was not tested" in warning
    assert store.names() == [store.settings.name(NAME)]


@pytest.mark.parametrize("name", ["duo:en", "minilm:l6-int8", "dinov2:small-int8"])
def test_the_command_runs_it_again(name, tmp_path):
    with Server(tmp_path, models=real.library_store(name).root) as server:
        printed = server.cli("verify", "--answers", name).stdout
    assert printed.startswith(f"{name} passed its")
    assert "drifted" not in printed
