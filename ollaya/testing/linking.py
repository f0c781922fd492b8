"""Lends a model to a temporary store without copying it."""

from itertools import product
from pathlib import Path

from ollaya.backends.onnx import graph_cache
from ollaya.core.hardware import Precision
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel


def link_model(source: ModelStore, model: StoredModel, destination: ModelStore) -> None:
    """Link a model into another store. Deleting it there then removes only the links."""
    with destination.adding():
        for part in resolve.with_all_it_needs(source, model):
            for layer in filter(source.has_blob, part.manifest.blobs):
                _link(source.blob_path(layer), destination.blob_path(layer))
            networks = part.networks.values() if part.is_built_here else ()
            for network, precision in product(networks, Precision):
                if folder := graph_cache.find(source, network, precision):
                    _link(folder, destination.graph_folders[-1] / folder.name)
            destination.write_manifest(part.name, part.manifest_bytes)


def _link(target: Path, link: Path) -> None:
    link.parent.mkdir(exist_ok=True)
    if not link.exists():
        link.symlink_to(target)
