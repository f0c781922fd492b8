"""Networks at the published checkpoints' sizes. `make verify` runs this, outside CI."""

import json

import pytest

from ollaya.backends.onnx.memory import expected_memory
from ollaya.sources import library
from ollaya.util import machine
from tests.full.test_networks import LENGTHS, assert_classifies_alike
from tests.support import real, tiny
from tests.support.laya_oracle import CASES, THREE_TYPES, TICKET, assert_matches_authors
from tests.support.servers import OLLAYA, Server, environment, peak_memory

SIZES = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
)


@pytest.mark.parametrize("tag", ["en", "multilingual"])
def test_laya_with_random_weights(tag, tmp_path):
    import laya

    entry, base = library.entry("laya", tag), real.hub_files("answerdotai/ModernBERT-base")
    backbone, decision = entry["arch"]["backbone"], entry["decision"]
    encoder = json.loads((base / "config.json").read_text()) | {key: backbone[key] for key in SIZES}
    encoder["local_rope_theta"] = backbone["rope_theta"]["sliding_attention"]
    folder = tiny.laya(
        tmp_path / "checkpoint",
        0,
        encoder,
        None,
        base / "tokenizer.json",
        decision["max_len"],
        decision["head_max_len"],
    )
    with Server(tmp_path) as server:
        for precision in "int8", "fp32":
            (tmp_path / "Modelfile").write_text(f"FROM {folder}\nPARAMETER precision {precision}")
            building = peak_memory(
                [*OLLAYA, "create", precision],
                cwd=tmp_path,
                env=environment(tmp_path, models=server.models),
            )
            first = server.decide(precision, TICKET, THREE_TYPES)
            server.decide(precision, TICKET * 90, THREE_TYPES)
            peak = machine.process_memory(max(server.runners)).peak
            print(
                f"\nlaya:{tag} sizes, {precision}: build peak {building / 1e6:.0f} MB, "
                f"load {first['load_duration'] / 1e9:.2f} s, "
                f"first answer {first['total_duration'] / 1e9:.2f} s, "
                f"runner peak {peak / 1e6:.0f} MB"
            )
            server.post("/api/decide", {"model": precision, "keep_alive": 0})
            assert max(building, peak) < 1.5e9
        agent = laya.Agent(str(folder), device="cpu")
        for state, questions in CASES.values():
            assert_matches_authors(server, agent, "fp32", state, questions)


_BOTH_WAYS = ["nli:small", "nli:base", "nli:multilingual", "flan:base", "nli:deberta-v3-large"]


@pytest.mark.parametrize(
    "name", ["duo:en", "duo:multilingual", *(n + tag for n in _BOTH_WAYS for tag in ("", "-int8"))]
)
def test_memory_stays_within_what_the_scheduler_expects(name, tmp_path):
    store, asked = real.library_store(name), {key: THREE_TYPES[key] for key in ("team", "refund")}
    with Server(tmp_path, models=store.root) as server:
        server.decide(name, TICKET * 90, asked, overflow="cut")
        peak = machine.process_memory(server.runners[0]).peak
    expected = expected_memory(store, store.model(store.settings.name(name)))
    print(f"\n{name}: runner peak {peak / 1e6:.0f} MB, expected {expected / 1e6:.0f} MB")
    assert 0.5 < peak / expected <= 1


def test_deberta_v3_large():
    name = "nli:deberta-v3-large"
    assert_classifies_alike(
        real.library_store(name), name, real.library_checkpoint(name), LENGTHS["mixed"]
    )
