"""One tar that carries a model, with any targets and fallbacks, to another store.

It holds `ollaya.json`, which lists each model's name and manifest digest, and `blobs/sha256-<hex>`
for every manifest and layer. Nothing is extracted by its own path: members are looked up by digest.
"""

import hashlib
import io
import tarfile
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

from attrs import field, frozen

from ollaya.backends.registry import check_runnable
from ollaya.core.names import ModelName
from ollaya.core.requests import model_name
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.runner import preparing
from ollaya.settings import Settings
from ollaya.store import files
from ollaya.store.files import require_space
from ollaya.store.manifest import BadDocument, Layer, digest_of, parse_document, structure
from ollaya.store.progress import Progress
from ollaya.util import jsontext, limits
from ollaya.util.errors import DigestMismatch, InvalidInput, storage_errors
from ollaya.util.validation import wire

_INDEX = "ollaya.json"
_FORMAT = 1
_BLOCK = tarfile.BLOCKSIZE
_MOST_MEMBERS = 10_000


@frozen
class _Entry:
    name: str = field(metadata=wire(model_name))
    digest: str


@frozen
class _Index:
    format: int
    # Targets and fallbacks come before the model that names them.
    models: list[_Entry]


class _Member(NamedTuple):
    offset: int
    size: int


def export(store: ModelStore, name: ModelName, path: Path, progress: Progress) -> None:
    models = resolve.with_all_it_needs(store, store.model(name))
    resolve.require_local(store, models[-1:], "export")
    index = {
        "format": _FORMAT,
        "models": [{"name": str(m.name), "digest": f"sha256:{m.digest}"} for m in models],
    }
    layers = {
        layer.digest: (model, layer)
        for model in models
        for layer in model.manifest.blobs
        if store.has_blob(layer) or layer in model.needed_layers()
    }
    require_space(
        f"export {name}",
        [(path.absolute().parent, sum(layer.size for _, layer in layers.values()))],
    )
    sources = [
        store.verified_path(model.name, layer).stat()
        for model in models
        for layer in model.layers_from_rows
    ]
    # The GNU format holds files past 8 GB without extension headers.
    with (
        storage_errors(f"write {path}"),
        files.replacing(path, sources) as file,
        tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as tar,
    ):

        def add(member: str, size: int, content: BinaryIO) -> None:
            info = tarfile.TarInfo(member)
            info.size = size
            tar.addfile(info, content)

        small = {_INDEX: jsontext.indented(index)} | {
            _member_name(f"sha256:{m.digest}"): m.manifest_bytes for m in models
        }
        for member, data in small.items():
            add(member, len(data), io.BytesIO(data))
        for model, layer in layers.values():
            if layer.size > limits.MIB:
                progress.status(f"writing {layer.hex[:12]}")
            with store.verified_path(model.name, layer).open("rb") as blob:
                add(_member_name(layer.digest), layer.size, blob)


def import_archive(store: ModelStore, path: Path, progress: Progress) -> list[StoredModel]:
    """Install the models in an exported file, and return them.

    No model is listed until every blob of every model in the file has been checked.
    """
    with path.open("rb") as file, ExitStack() as locks:
        try:
            archive = Archive(file)
            models = archive.models(store.settings)
        except BadDocument as error:
            raise InvalidInput(
                f"{path} is not a whole Ollaya export: {error}; export or copy it again"
            ) from None
        resolve.require_local(store, models, "import")
        for model in models:
            check_runnable(store, model)
            locks.enter_context(store.writing(model.name))
        layers = {
            layer.digest: layer
            for model in models
            for layer in model.manifest.blobs
            if archive.has(layer)
        }
        new_bytes = sum(layer.size for layer in layers.values() if not store.has_blob(layer))
        graph_bytes = sum(preparing.graph_bytes(store, model) for model in models)
        require_space(
            f"import {path}", [(store.root, new_bytes), (store.graph_folders[-1], graph_bytes)]
        )
        store.collect_later()
        from_rows = [layer for model in models for layer in model.layers_from_rows]
        for layer in layers.values():
            sources = [path.stat()] if layer in from_rows else []
            if layer.size > limits.MIB:
                progress.status(f"reading {layer.hex[:12]}")
            with files.replacing(store.blob_path(layer), sources) as blob:
                archive.copy(layer, blob)
        for model in models:
            preparing.prepare(store, model, progress)
        for model in models:
            store.write_manifest(model.name, model.manifest_bytes)
    return models


class Archive:
    """An exported file, open for reading. Its methods raise `BadDocument`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._members: dict[str, _Member] = {}
        end = file.seek(0, io.SEEK_END)
        offset = 0
        # Header by header, because tarfile would read an extension header of any claimed size.
        for _ in range(_MOST_MEMBERS):
            file.seek(offset)
            if not (block := file.read(_BLOCK)).strip(b"\0"):
                return
            try:
                info = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
            except tarfile.HeaderError:
                raise BadDocument("it is not an uncompressed tar, or is damaged") from None
            if not 0 <= info.size <= end - offset - _BLOCK:
                raise BadDocument("it is cut short")
            if info.type == tarfile.REGTYPE:
                self._members[info.name.removeprefix("./")] = _Member(offset + _BLOCK, info.size)
            offset += _BLOCK + info.size + -info.size % _BLOCK
        raise BadDocument(f"it has more than {_MOST_MEMBERS:,} members")

    def models(self, settings: Settings) -> list[StoredModel]:
        index: _Index = structure(parse_document(self._read(_INDEX), "index"), _Index, "index")
        if index.format != _FORMAT or not 0 < len(index.models) <= limits.MANIFEST_LAYERS:
            raise BadDocument("it lists no models, or comes from a later Ollaya")
        models = {}
        for entry in index.models:
            name = settings.name(entry.name)
            manifest = self._blob(entry.digest)
            model = models[name] = StoredModel.parse(
                name, manifest, lambda layer: self._blob(layer.digest)
            )
            if name.digest not in (None, model.digest):
                raise BadDocument(f"the manifest of {name} has another digest")
            if missing := [layer for layer in model.needed_layers() if not self.has(layer)]:
                raise BadDocument(f"blob {missing[0].hex[:12]} of {name} is missing")
        return list(models.values())

    def has(self, layer: Layer) -> bool:
        member = self._members.get(_member_name(layer.digest))
        return member is not None and member.size == layer.size

    def copy(self, layer: Layer, destination: BinaryIO) -> None:
        self._file.seek(self._members[_member_name(layer.digest)].offset)
        digest = hashlib.sha256()
        for done in range(0, layer.size, files.CHUNK):
            chunk = self._file.read(min(files.CHUNK, layer.size - done))
            digest.update(chunk)
            destination.write(chunk)
        if digest.hexdigest() != layer.hex:
            raise DigestMismatch(
                f"blob {layer.hex[:12]} in the file is corrupt; export or copy it again"
            )

    def _blob(self, digest: str) -> bytes:
        data = self._read(_member_name(digest))
        if digest_of(data) != digest:
            raise BadDocument(f"blob {digest[7:19]} is corrupt")
        return data

    def _read(self, name: str) -> bytes:
        member = self._members.get(name)
        if not member or member.size > limits.DOCUMENT_BYTES:
            raise BadDocument(f"it has no {name[:25]}")
        self._file.seek(member.offset)
        return self._file.read(member.size)


def _member_name(digest: str) -> str:
    return f"blobs/{digest.replace(':', '-')}"
