"""Laya through the server, against the authors' package."""

import json

import pytest

from tests.support import exports, real, tiny
from tests.support.laya_oracle import CASES, assert_matches_authors
from tests.support.servers import Server
from tests.support.stores import (
    QUESTIONS,
    TICKET,
    add_recipe,
    import_folder,
    pull_as_pinned,
    store_at,
)


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    import laya

    home, folder = tmp_path_factory.mktemp("laya"), real.laya_on_modernbert_base()
    (home / "Modelfile").write_text(f"FROM {folder}\n")
    with Server(home) as server:
        server.cli("create", "mine", cwd=home)
        yield server, laya.Agent(str(folder), device="cpu")


@pytest.mark.parametrize("case", CASES)
def test_ids_and_probabilities(imported, case):
    assert_matches_authors(*imported, "mine", *CASES[case])


@pytest.mark.parametrize("make", [tiny.laya, tiny.deberta])
@pytest.mark.slow
def test_a_torch_export_runs_as_a_published_graph(make, tmp_path):
    store, folder = store_at(tmp_path / "models"), make(tmp_path / "checkpoint")
    import_folder(store, "built", folder)
    exported = exports.export(folder, tmp_path / "export")
    add_recipe(store, "published", lambda: exports.published_recipe(store, "built", exported))
    with Server(tmp_path) as server:
        for state in "", TICKET, TICKET * 80:
            built, published = (
                server.decide(m, state, QUESTIONS, extras=["logits", "laya"])
                for m in ("built", "published")
            )
            assert built["usage"] == published["usage"]
            for ours, theirs in zip(
                built["answers"].values(), published["answers"].values(), strict=True
            ):
                assert ours["logits"] == pytest.approx(theirs["logits"], abs=1e-3)
                assert ours["laya"] == pytest.approx(theirs["laya"], abs=1e-3)


def test_cobas_shapes_from_the_librarys_entry(registry, start_server, tmp_path, monkeypatch):
    """Random weights: 19 layers of another width, with the same RoPE base in all."""
    import laya

    shape = {"num_hidden_layers": 19, "hidden_size": 192, "num_attention_heads": 3}
    base = real.hub_files("answerdotai/ModernBERT-base")
    config = json.loads((base / "config.json").read_text()) | shape
    config |= {"intermediate_size": 64, "local_rope_theta": 160_000.0}
    folder = tiny.laya(tmp_path / "coba", encoder=config, tokenizer=base / "tokenizer.json")
    pull_as_pinned(registry, store_at(tmp_path / "models"), "coba:68m-ternary", folder, monkeypatch)
    server, agent = start_server(), laya.Agent(str(folder), device="cpu")
    for case in "three types", "cut state":
        assert_matches_authors(server, agent, "coba:68m-ternary", *CASES[case])
