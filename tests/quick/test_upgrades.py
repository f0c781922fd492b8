"""A library model from an earlier release gets today's manifest. A digest keeps its own layers."""

import pytest
from attrs import evolve

from ollaya.core.names import ModelName
from ollaya.models.recipe import Recipe
from ollaya.sources import create, library
from ollaya.sources.upgrades import upgrade_library_models
from ollaya.store.manifest import Kind
from tests.support.released import STARTERS
from tests.support.stores import derive, store_at

ANSWERING = Kind.DECISION, Kind.CALIBRATION, Kind.PARAMS
OLD_DUO = next(each for each in STARTERS if each["model"] == "duo:en")


def install(store, earlier):
    """Store a starter as its release pulled it, but for the weights. Return it and today's."""
    name = ModelName.parse(earlier["model"])
    today = library.recipe(name)
    made = {kind: value for kind, value in today.made.items() if kind not in ANSWERING}
    made |= {Kind(kind): value for kind, value in earlier["layers"].items()}
    with store.writing(name):
        old = store.add_recipe(name, Recipe(today.config, today.files, made))
        store.write_manifest(name, old.manifest_bytes)
    return old, today.build(name)[0]


@pytest.mark.parametrize("earlier", STARTERS, ids=lambda earlier: earlier["model"])
def test_the_name_gets_todays_digest_and_the_old_one_stays_pinned(earlier, tmp_path):
    store = store_at(tmp_path)
    old, today = install(store, earlier)
    assert store.model(old.name).decision == earlier["layers"][Kind.DECISION]
    upgrade_library_models(store)
    store.collect()
    assert store.model(old.name).digest == today.digest != old.digest
    assert store.model(evolve(old.name, digest=old.digest)).documents == old.documents
    assert store.names() == [old.name]
    store.delete(old.name)
    assert list(store.blobs.iterdir()) == []


@pytest.mark.parametrize("read_only", [False, True])
def test_a_server_upgrades_its_store_unless_it_is_read_only(start_server, tmp_path, read_only):
    old, today = install(store_at(tmp_path / "models"), OLD_DUO)
    shown = start_server(read_only=read_only).post("/api/show", {"model": "duo:en"}).json
    assert shown["digest"] == (old if read_only else today).digest


def test_a_model_of_the_users_own_under_a_library_name_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(create.preparing, "prepare", lambda *_: None)
    store = store_at(tmp_path)
    old, _ = install(store, OLD_DUO)
    derive(store, "duo:en", "duo:en", calibration={"temperature": [2, 2, 2]})
    calibrated = store.model(old.name)
    upgrade_library_models(store)
    assert store.model(old.name).digest == calibrated.digest


def test_other_weights_under_a_library_name_are_left_alone(store):
    store.copy(store.settings.name("duo"), store.settings.name("duo:en"))
    before = [model.digest for model in store.models()]
    upgrade_library_models(store)
    assert [model.digest for model in store.models()] == before
