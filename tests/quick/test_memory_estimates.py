"""What a model is expected to take, before it is loaded."""

import struct

import pytest

from ollaya.backends.llama import header
from ollaya.backends.onnx import placement
from ollaya.core.hardware import Device
from ollaya.models.recipe import Recipe
from ollaya.runner import preparing
from ollaya.store.manifest import Kind
from tests.support import released
from tests.support.stores import derive, store_at

ATTENTION = {"block_count": 4, "embedding_length": 64, "attention.head_count": 8}
RECURRENT = {"ssm.conv_kernel": 4, "ssm.inner_size": 32, "ssm.state_size": 16, "ssm.group_count": 2}
# Of one layer, in float32: the convolution's last inputs, and the state itself.
RECURRENT_BYTES = 4 * (3 * (32 + 2 * 2 * 16) + 16 * 32)


def gguf_header(fields):
    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    entries = {"general.architecture": struct.pack("<I", 8) + text("x")}
    entries["general.tags"] = struct.pack("<IIQ", 9, 8, 2) + text("a") + text("bc")
    for key, value in fields.items():
        if isinstance(value, list):
            entries[f"x.{key}"] = struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)
        else:
            entries[f"x.{key}"] = struct.pack("<II", 4, value)
    start = b"GGUF" + struct.pack("<IQQ", 3, 0, len(entries))
    return start + b"".join(text(key) + value for key, value in entries.items())


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, 100 * 4 * 8 * (8 + 8) * 2),
        ({"attention.head_count_kv": 2, "attention.key_length": 32}, 100 * 4 * 2 * (32 + 8) * 2),
        (
            {"attention.head_count_kv": 2, "full_attention_interval": 4, **RECURRENT},
            100 * 2 * (8 + 8) * 2 + 3 * RECURRENT_BYTES,
        ),
        (
            {"attention.head_count_kv": [0, 2, 0, 1], **RECURRENT},
            100 * 3 * (8 + 8) * 2 + 2 * RECURRENT_BYTES,
        ),
    ],
)
def test_a_ggufs_cache_is_read_from_its_header(fields, expected, tmp_path):
    (path := tmp_path / "m.gguf").write_bytes(gguf_header(ATTENTION | fields))
    assert header.cache_bytes(path, 100) == expected


def test_a_header_that_is_cut_short_is_left_to_the_load(tmp_path):
    for length in range(len(whole := gguf_header(ATTENTION))):
        (path := tmp_path / "m.gguf").write_bytes(whole[:length])
        assert header.cache_bytes(path, 100) == 0


def test_a_ggufs_estimate_grows_with_its_context():
    store = store_at(released.FIXTURES / "store")
    stored = store.model(store.settings.name("gguf:plain"))

    def estimate(context):
        decision = stored.decision | {"llama": {"n_ctx": context}}
        files = stored.manifest.all(Kind.GGUF)
        recipe = Recipe(stored.documents[Kind.CONFIG], files, {Kind.DECISION: decision})
        return preparing.memory_needed(store, recipe.build(stored.name)[0])

    assert estimate(3000) - estimate(2000) == estimate(2000) - estimate(1000) > 0


def test_beside_a_gpu_an_int8_model_still_needs_this_machines_memory(store, monkeypatch):
    derive(store, "small", "nli", parameters={"precision": "int8"})
    whole, small = (store.model(store.settings.name(name)) for name in ("nli", "small"))
    on_the_cpu = preparing.memory_needed(store, small)
    monkeypatch.setattr(placement, "installed_gpu", lambda _: Device.parse("cuda"))
    monkeypatch.setattr(preparing, "_why_unusable", lambda *_: None)
    assert preparing.memory_needed(store, whole) == 0
    assert preparing.memory_needed(store, small) == on_the_cpu > 0
