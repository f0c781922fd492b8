"""The store's folders: manifests by name, blobs by digest.

Writers in any process keep apart by three kinds of file lock:

- `store` is shared while adding and exclusive while collecting, so a blob that is about to be
  named is never collected.
- A lock per name is held by a pull (shared, so that pulls can join) or a create or import.
- `names` is held briefly to take a name's lock, and throughout a copy or a delete, so that those
  two wait for each other where a longer write refuses them.
"""

import glob
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from ollaya.core.names import BadName, ModelName
from ollaya.settings import Settings
from ollaya.store import files
from ollaya.store.manifest import DIGEST, BadDocument, Kind, Layer, digest_of
from ollaya.store.rows.owners import RowStore, model_owner
from ollaya.util import limits
from ollaya.util.errors import (
    ModelLoadFailed,
    ModelNotFound,
    OperationInProgress,
    StorageError,
    storage_errors,
)
from ollaya.util.textfiles import user_path


def _store_is_busy() -> NoReturn:
    raise OperationInProgress(
        "a pull, create or import is writing to the store; wait for it to end"
    )


def damaged(name: ModelName, reason: object) -> ModelLoadFailed:
    return ModelLoadFailed(
        f"{name} is damaged: {reason}; pull, create or import it again, "
        "or remove it with `ollaya rm`"
    )


class Store:
    """A folder of manifests and blobs. It knows their bytes, and not what they mean."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.root = settings.models
        self.blobs = self.root / "blobs"
        self._manifests = self.root / "manifests"
        self._locks = self.root / "locks"
        self._collection_due = self._locks / "collection-due"

    @property
    def embeddings_folder(self) -> Path:
        return self.graph_folders[-1] / "embeddings"

    @property
    def graph_folders(self) -> list[Path]:
        """Where built graphs are looked for. New ones go to the last."""
        if self.settings.cache:
            return [self.settings.cache]
        if os.access(self.root, os.W_OK) or not self.root.exists():
            return [self.root / "cache"]
        user_cache = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        return [self.root / "cache", user_cache / "ollaya"]

    @property
    def rows(self) -> RowStore:
        return RowStore(self.root / "rows")

    def rows_owner(self, name: ModelName) -> str:
        """Return what a model is called in `rows`."""
        return model_owner(self._key(name))

    def review_folder(self, name: ModelName) -> Path:
        """Return the folder that exists while a model's unsure states are kept for review."""
        return self.root / "review" / self._key(name)

    def blob_path(self, layer: Layer) -> Path:
        return self.blobs / f"sha256-{layer.hex}"

    def manifest_path(self, name: ModelName) -> Path:
        host = name.registry.host.replace(":", "_")
        return self._manifests.joinpath(host, name.namespace, name.model, name.tag)

    def pinned_manifest_path(self, name: ModelName) -> Path:
        """Return the manifest of a name with a digest: one that was kept for it, else the tag's."""
        path = self.manifest_path(name)
        kept = path.with_name(f".{name.tag}@{name.digest}")
        return kept if name.digest and kept.exists() else path

    def keep_for_pins(self, name: ModelName, data: bytes) -> None:
        """Keep a manifest that its tag is about to lose, until the tag is deleted."""
        digest = digest_of(data).removeprefix("sha256:")
        files.write_atomically(self.manifest_path(name).with_name(f".{name.tag}@{digest}"), data)

    def has_blob(self, layer: Layer) -> bool:
        try:
            return self.blob_path(layer).stat().st_size == layer.size
        except FileNotFoundError:
            return False

    def read_blob(self, layer: Layer) -> bytes:
        """Return a small blob, checked against its digest."""
        readable = layer.size <= limits.DOCUMENT_BYTES and self.has_blob(layer)
        data = self.blob_path(layer).read_bytes() if readable else None
        if data is None or digest_of(data) != layer.digest:
            raise BadDocument(f"blob {layer.hex[:12]} is missing or corrupt")
        return data

    def verified_path(self, owner: ModelName, layer: Layer) -> Path:
        if not self.has_blob(layer) or files.file_digest(self.blob_path(layer)) != layer.digest:
            raise damaged(owner, f"blob {layer.hex[:12]} is missing or corrupt")
        return self.blob_path(layer)

    def names(self) -> list[ModelName]:
        found = []
        # Unlike `Path.glob`, this passes over a folder that a delete removes meanwhile.
        listed = glob.glob("*/*/*/*", root_dir=self._manifests)  # noqa: PTH207
        for path in sorted(map(self._manifests.joinpath, listed)):
            host, namespace, model, tag = path.relative_to(self._manifests).parts
            with suppress(BadName):
                name = self.settings.name(f"{host.replace('_', ':')}/{namespace}/{model}:{tag}")
                if self.manifest_path(name) == path:
                    found.append(name)
        return found

    @contextmanager
    def writing(self, name: ModelName, *, joinable: bool = False) -> Iterator[None]:
        """Hold `name`, and keep new blobs safe until a manifest names them."""
        with storage_errors(f"write {name}"), self.adding(), ExitStack() as stack:
            with files.locked(self._locks / "names"):
                stack.enter_context(self._name_lock(name, shared=joinable))
            yield

    @contextmanager
    def adding(self) -> Iterator[None]:
        try:
            with files.locked(self._locks / "store", shared=True):
                self.blobs.mkdir(exist_ok=True)
                yield
        finally:
            if self._collection_due.exists():
                self.collect()

    def add_blob(self, kind: str, data: bytes, sources: Sequence[os.stat_result] = ()) -> Layer:
        """Store the bytes, no more readably than the files that they were made from."""
        layer = Layer.of(kind, data)
        if sources or not (self.has_blob(layer) and self.blob_path(layer).read_bytes() == data):
            files.write_atomically(self.blob_path(layer), data, sources)
        return layer

    def add_file(self, kind: Kind, source: Path) -> Layer:
        layer = Layer(kind, files.file_digest(source), source.stat().st_size)
        if not (self.has_blob(layer) and files.file_digest(self.blob_path(layer)) == layer.digest):
            files.require_space(f"import {source.name}", [(self.root, layer.size)])
            with source.open("rb") as original, files.replacing(self.blob_path(layer)) as copy:
                digest = hashlib.sha256()
                while chunk := original.read(files.CHUNK):
                    digest.update(chunk)
                    copy.write(chunk)
                if digest.hexdigest() != layer.hex:
                    raise StorageError(f"{source} changed while it was being copied; try again")
        return layer

    def write_manifest(self, name: ModelName, data: bytes) -> None:
        with files.locked(self._locks / "names"):
            self.write_held_manifest(name, data)

    @contextmanager
    def briefly_writing(self, name: ModelName) -> Iterator[None]:
        """Hold `name` and the `names` lock, for a copy or a delete."""
        with (
            self.adding(),
            files.locked(self._locks / "names"),
            self._name_lock(name, shared=False),
        ):
            yield

    def write_held_manifest(self, name: ModelName, data: bytes) -> None:
        """Write a manifest, for a caller that holds the `names` lock."""
        path = self.manifest_path(name)
        if path.exists() and path.read_bytes() != data:
            self.collect_later()
        files.write_atomically(path, data)

    def delete(self, name: ModelName) -> None:
        """Remove a name, even a damaged model's, and then the blobs that nothing else names."""
        path = self.pinned_manifest_path(name)
        with storage_errors(f"delete {name}"), self.briefly_writing(name):
            if not path.is_file() or (
                name.digest and digest_of(path.read_bytes()) != f"sha256:{name.digest}"
            ):
                raise not_found(name)
            self.collect_later()
            if path == self.manifest_path(name):
                files.remove_tree(self.review_folder(name))
                # Another user's rows are not ours to see, and must not keep the model from going.
                if os.access(self.rows.folder, os.W_OK):
                    self.rows.forget(self.rows_owner(name))
                for kept in path.parent.glob(f".{name.tag}@*"):
                    kept.unlink()
            path.unlink()
            with suppress(OSError):
                for folder in path.parents[:3]:
                    folder.rmdir()

    def collect_later(self) -> None:
        """Have the last writer to finish remove whatever no manifest names by then."""
        self._collection_due.touch()

    def collect(self) -> bool:
        """Remove the blobs and graphs that no manifest names.

        While something is being added this returns False at once, and the last writer to finish
        collects instead.
        """
        with suppress(OperationInProgress), self.exclusively():
            present = {
                path.name.removeprefix("sha256-") for path in self.blobs.glob("sha256-" + "?" * 64)
            }
            removed = present - self._named_digests()
            for path in self.graph_folders[-1].glob("graph-*"):
                # Stores can share a cache, so only graphs of weights that were just here go.
                if path.name.split("-")[1] in removed:
                    files.remove_tree(path)
            for digest in removed:
                (self.blobs / f"sha256-{digest}").unlink()
            self._collection_due.unlink(missing_ok=True)
            return True
        return False

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        with files.locked(self._locks / "store", when_busy=_store_is_busy):
            yield

    def spent_locks(self) -> list[Path]:
        """Return lock files that nobody holds or waits for while the store is held exclusively."""
        return [*self._locks.glob("blob-*"), *self._locks.glob("name-*")]

    def blob_lock(self, layer: Layer) -> Path:
        return self._locks / f"blob-{layer.hex}"

    def _named_digests(self) -> set[str]:
        def unless_absent(error: OSError) -> None:
            # A folder that cannot be read may name any blob, so nothing is collected.
            if not isinstance(error, FileNotFoundError):
                raise error

        folders = os.walk(self._manifests, onerror=unless_absent, followlinks=True)
        texts = (
            Path(folder, name).read_text(errors="replace")
            for folder, _, names in folders
            for name in names
        )
        # Searched for, not parsed, so that a damaged manifest still protects what it can.
        return {digest.removeprefix("sha256:") for text in texts for digest in DIGEST.findall(text)}

    @contextmanager
    def _name_lock(self, name: ModelName, shared: bool) -> Iterator[None]:
        def refuse() -> NoReturn:
            raise OperationInProgress(
                f"a pull, create or import is writing {name}; wait for it to end"
            )

        with files.locked(self._locks / f"name-{self._key(name)}", shared=shared, when_busy=refuse):
            yield

    def _key(self, name: ModelName) -> str:
        return hashlib.sha256(bytes(self.manifest_path(name).relative_to(self.root))).hexdigest()


def not_found(name: ModelName) -> ModelNotFound:
    return ModelNotFound(f'model "{name}" not found, try pulling it first')
