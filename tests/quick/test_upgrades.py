"""Starters that an earlier release pulled answer as today's do."""

import pytest

from ollaya.core.names import ModelName
from ollaya.models.recipe import Recipe
from ollaya.sources import create, library
from ollaya.store.manifest import Kind
from ollaya.util import jsontext
from tests.support.released import STARTERS
from tests.support.stores import derive, store_at

ANSWERING = Kind.DECISION, Kind.CALIBRATION, Kind.PARAMS


def recipes(earlier):
    today = library.recipe(ModelName.parse(earlier["model"]))
    made = {kind: value for kind, value in today.made.items() if kind not in ANSWERING}
    made |= {Kind(kind): value for kind, value in earlier["layers"].items()}
    return Recipe(today.config, today.files, made), today


@pytest.mark.parametrize("earlier", STARTERS, ids=lambda earlier: earlier["model"])
def test_it_is_read_as_todays(earlier):
    stored, today = (recipe.build(ModelName.parse("x"))[0] for recipe in recipes(earlier))
    assert stored.manifest_bytes != today.manifest_bytes
    for kind in ANSWERING:
        assert stored.documents.get(kind) == today.documents.get(kind)


def test_a_calibration_stays_with_the_logits_that_it_was_fitted_on(tmp_path, monkeypatch):
    monkeypatch.setattr(create.preparing, "prepare", lambda *_: None)
    store, own = store_at(tmp_path), {"temperature": [2, 2, 2]}
    recipe, _ = recipes(next(each for each in STARTERS if each["model"] == "duo:en"))
    old = store.add_recipe(name := store.settings.name("duo:en"), recipe)
    store.write_manifest(name, old.manifest_bytes)
    calibrated = old.manifest.replacing(store.add_blob(Kind.CALIBRATION, jsontext.indented(own)))
    store.write_manifest(before := store.settings.name("before"), calibrated.to_bytes())
    derive(store, "after", "duo:en", calibration=own)
    assert store.model(before).decision["layout"] == "duo-v1"
    assert store.model(store.settings.name("after")).decision == store.model(name).decision
