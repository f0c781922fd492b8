"""The store, with its manifests read as models."""

import logging
from contextlib import suppress

from attrs import evolve

from ollaya.core.names import ModelName
from ollaya.models.recipe import Recipe
from ollaya.models.stored import StoredModel
from ollaya.settings import Settings
from ollaya.store.manifest import BadDocument, Kind
from ollaya.store.store import Store, damaged, not_found
from ollaya.util import limits
from ollaya.util.errors import (
    InvalidInput,
    InvalidRequest,
    Issue,
    ModelLoadFailed,
    ModelNotFound,
    OllayaError,
    StorageError,
    storage_errors,
)
from ollaya.util.jsontext import indented

log = logging.getLogger("ollaya")


class ModelStore(Store):
    """A store that reads its manifests as models."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        # Each model, with the identity of the manifest's file that it was parsed from.
        self._parsed: dict[ModelName, tuple[tuple[int, ...], StoredModel]] = {}

    def model(self, name: ModelName) -> StoredModel:
        """Return the model, which is parsed once for as long as its manifest is the same file."""
        path = self.pinned_manifest_path(name)
        try:
            stat = path.stat()
            version = stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size
            known_version, model = self._parsed.get(name, (None, None))
            if model is None or known_version != version:
                with path.open("rb") as file:
                    data = file.read(limits.MANIFEST_BYTES + 1)
                model = StoredModel.parse(name, data, self.read_blob, stat.st_mtime)
                self._parsed[name] = version, model
        except (FileNotFoundError, NotADirectoryError):
            model = None
        except BadDocument as error:
            # A delete that came between the manifest and its blobs is not damage.
            if path.exists():
                raise damaged(name, error) from None
            model = None
        except OSError as error:
            raise StorageError(f"cannot read {name}: {error}") from error
        if model is None or name.digest not in (None, model.digest):
            self._parsed.pop(name, None)
            raise not_found(name)
        return model

    def models(self) -> list[StoredModel]:
        """Return every model that can be read. A damaged one does not hide the others."""
        readable = []
        for name in self.names():
            try:
                readable.append(self.model(name))
            except (ModelLoadFailed, StorageError) as error:
                log.warning("%s", error)
            except ModelNotFound:
                continue
        return readable

    def stages(self, model: StoredModel, *, skip_missing: bool = False) -> list[StoredModel]:
        """Return the model, its fallback, that one's fallback and so on. Raise for a circle."""
        found = [model]
        while name := found[-1].fallback:
            if name in (each.name for each in found):
                circle = " to ".join(map(str, [*(each.name for each in found), name]))
                message = f"the fallbacks would go in a circle, from {circle}; leave one out"
                raise InvalidRequest.of(Issue(("fallback",), message))
            try:
                found.append(self.model(name))
            except ModelNotFound as error:
                if skip_missing:
                    break
                raise ModelNotFound(f'{error} (the fallback of "{found[-1].name}")') from None
        return found

    def add_recipe(self, name: ModelName, recipe: Recipe) -> StoredModel:
        """Store the layers that the recipe makes. The model is listed once its manifest is."""
        model, blobs = recipe.build(name)
        for layer in model.manifest.blobs:
            if layer.digest in blobs:
                sources = recipe.sources if layer in model.layers_from_rows else ()
                self.add_blob(layer.kind, blobs[layer.digest], sources)
        return model

    def copy(self, source: ModelName, destination: ModelName) -> None:
        with storage_errors(f"copy {source}"), self.briefly_writing(destination):
            model = self.model(source)
            self.stages(evolve(model, name=destination), skip_missing=True)
            data = model.manifest_bytes
            if routes := model.router_layer_for(destination):
                data = model.manifest.replacing(
                    self.add_blob(Kind.ROUTER, indented(routes))
                ).to_bytes()
            self.write_held_manifest(destination, data)

    def write_held_manifest(self, name: ModelName, data: bytes) -> None:
        """Write a manifest. A taught model that it replaces is kept under the name's `previous`."""
        replaced = self._taught(name)
        if replaced and replaced.manifest_bytes != data and not name.is_previous:
            super().write_held_manifest(name.previous, replaced.manifest_bytes)
        super().write_held_manifest(name, data)

    def delete(self, name: ModelName) -> None:
        """Remove a model that is no fallback. A taught one takes the one that it replaced along."""
        if cascades := self._cascades_into(name):
            raise InvalidInput(
                f"{name} is the fallback of {' and '.join(cascades)}; "
                "remove that first, or create it again with another FALLBACK"
            )
        was_taught = self._taught(name) is not None
        super().delete(name)
        self._parsed.pop(name, None)
        previous = name.previous
        if (
            was_taught
            and self.manifest_path(previous).exists()
            and not self._cascades_into(previous)
        ):
            super().delete(previous)

    def _taught(self, name: ModelName) -> StoredModel | None:
        with suppress(OllayaError):
            if (model := self.model(name)).config.family == "taught":
                return model
        return None

    def _cascades_into(self, name: ModelName) -> list[str]:
        """Return the names of the other models that have this one as their fallback."""
        path = self.manifest_path(name)
        return [
            str(model.name)
            for model in (self.models() if path.exists() else ())
            if model.fallback and self.manifest_path(model.fallback) == path
            if model.name != name.previous
        ]
