"""Brings installed library models to today's entries, where that needs no download."""

import logging
from contextlib import suppress

from ollaya.core.names import ModelName
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.sources import library
from ollaya.store.manifest import Kind, Layer
from ollaya.util.errors import OllayaError

log = logging.getLogger("ollaya")


def upgrade_library_models(store: ModelStore) -> None:
    """Write a new manifest for each library model of which only the small layers have changed.

    The earlier manifest stays for names that pin its digest. A store that cannot be written to is
    left as it is, and so is a name that is being written.
    """
    if store.settings.read_only or store.settings.registry:
        return
    for name in store.names():
        with suppress(OllayaError, OSError):
            _upgrade(store, name)


def _upgrade(store: ModelStore, name: ModelName) -> None:
    if not (recipe := library.complete_recipe(name)):
        return
    stored = store.model(name)
    today, _ = recipe.build(name)
    if stored.digest == today.digest or not _is_earlier_release_of(today, stored):
        return
    with store.briefly_writing(name):
        if store.model(name).digest == stored.digest:
            store.add_recipe(name, recipe)
            store.keep_for_pins(name, stored.manifest_bytes)
            store.write_held_manifest(name, today.manifest_bytes)
            log.info("brought %s from %s to %s", name, stored.digest[:12], today.digest[:12])


def _is_earlier_release_of(today: StoredModel, stored: StoredModel) -> bool:
    """Whether the stored model was pulled from the library, and has the same large files."""
    # What `create` made has a parent. The original's manifests bring graphs of their own.
    if stored.config.parent_model or stored.manifest.all(Kind.GRAPH):
        return False
    files = [{layer.digest for layer in _large_files(model)} for model in (today, stored)]
    origins = [(model.config.family, model.config.source) for model in (today, stored)]
    return bool(files[0]) and files[0] == files[1] and origins[0] == origins[1]


def _large_files(model: StoredModel) -> list[Layer]:
    kinds = Kind.WEIGHTS, Kind.TOKENIZER, Kind.GGUF, Kind.PROJECTOR
    return [layer for kind in kinds for layer in model.manifest.all(kind)]
