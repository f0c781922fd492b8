"""Checking the store, and clearing what it no longer needs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from ollaya.backends.onnx import graph_cache
from ollaya.core.hardware import Precision
from ollaya.core.names import ModelName
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store import files
from ollaya.store.files import remove_tree
from ollaya.store.projects import Projects
from ollaya.store.store import damaged
from ollaya.util.errors import OllayaError, storage_errors


def verify(store: ModelStore) -> Iterator[tuple[ModelName, str | None]]:
    """Yield each model with what is wrong with it, if anything. A damaged graph is just dropped."""
    digest_of_file = cache(files.file_digest)
    for name in store.names():
        try:
            model = store.model(name)
            resolve.all_answering_models(store, model)
            for layer in [*model.needed_layers(), *filter(store.has_blob, model.manifest.layers)]:
                if (
                    not store.has_blob(layer)
                    or digest_of_file(store.blob_path(layer)) != layer.digest
                ):
                    raise damaged(name, f"blob {layer.hex[:12]} is missing or corrupt")
            for graph in _graphs(store, model):
                if graph.exists() and not graph_cache.is_intact(graph, thorough=True):
                    with storage_errors(f"remove the damaged graph of {name}"):
                        remove_tree(graph)
        except (OllayaError, OSError) as error:
            yield name, str(error)
        else:
            yield name, None


def prune(store: ModelStore) -> int:
    """Clear what is not needed, and return the bytes freed. It is refused beside a pull."""
    folders = {store.root, store.graph_folders[-1]}
    before = _disk_usage(folders)
    with storage_errors("prune the store"):
        with store.exclusively():
            drafts = [
                *store.blobs.glob("*-partial*"),
                *store.root.glob("manifests/*/*/*/.*-partial"),
            ]
            for path in *drafts, *store.spent_locks():
                path.unlink()
            wanted = {graph.name for model in store.models() for graph in _graphs(store, model)}
            for path in list(store.graph_folders[-1].glob("graph-*")):
                if path.name.removesuffix(".lock") not in wanted:
                    _remove_unless_building(path)
        remove_tree(store.embeddings_folder)
        Projects(store).remove_unfinished()
        store.collect()
    return max(0, before - _disk_usage(folders))


def _graphs(store: ModelStore, model: StoredModel) -> list[Path]:
    pinned = model.pinned_precision
    names = graph_cache.folder_names(
        model, [pinned] if pinned else [Precision.FP32, Precision.FP16]
    )
    return [folder / name for folder in store.graph_folders for name in names]


def _remove_unless_building(path: Path) -> None:
    lock = path.with_name(path.name.removesuffix(".lock").removesuffix("-partial") + ".lock")
    with suppress(BlockingIOError), files.locked(lock, when_busy=files.give_up):
        remove_tree(path)
        lock.unlink(missing_ok=True)


def _disk_usage(folders: set[Path]) -> int:
    paths = {
        Path(folder, name) for top in folders for folder, _, names in os.walk(top) for name in names
    }
    return sum(path.lstat().st_blocks * 512 for path in paths if path.exists())
