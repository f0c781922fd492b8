"""Presets: the built-in ones, then those under `presets/` in the store."""

import os
from contextlib import suppress
from pathlib import Path

from ollaya.core.presets import Preset, built_in_presets
from ollaya.core.questions import to_json
from ollaya.core.requests import PRESET_NAME
from ollaya.store import files
from ollaya.store.manifest import BadDocument, parse_document, structure
from ollaya.store.store import Store
from ollaya.util import jsontext
from ollaya.util.errors import (
    Forbidden,
    InvalidRequest,
    Issue,
    NotFound,
    StorageError,
    storage_errors,
)


class Presets:
    """The built-in presets, and those in a store."""

    def __init__(self, store: Store) -> None:
        self._folder = store.root / "presets"

    def all(self) -> list[Preset]:
        """Return every preset that can be read."""
        found = dict(built_in_presets())
        for name in sorted(path.stem for path in self._folder.glob("*.json")):
            if name not in found and PRESET_NAME.fullmatch(name):
                with suppress(StorageError, NotFound):
                    found[name] = self.get(name)
        return list(found.values())

    def get(self, name: str) -> Preset:
        if name in built_in_presets():
            return built_in_presets()[name]
        try:
            with self._path(name).open("rb") as file:
                stored = parse_document(file.read(), "file")
                stored |= {"name": name, "modified_at": os.fstat(file.fileno()).st_mtime}
            preset: Preset = structure(stored, Preset, "file")
        except FileNotFoundError:
            raise _not_found(name) from None
        except (OSError, BadDocument) as error:
            raise StorageError(f'cannot read preset "{name}": {error}; create it again') from None
        return preset

    def save(self, preset: Preset) -> None:
        if preset.name in built_in_presets():
            raise InvalidRequest.of(
                Issue(("name",), "a built-in preset has this name; pick another")
            )
        described = {} if preset.description is None else {"description": preset.description}
        with storage_errors(f'write preset "{preset.name}"'):
            stored = jsontext.indented(described | {"questions": to_json(preset.questions)})
            files.write_atomically(self._path(preset.name), stored)

    def delete(self, name: str) -> None:
        if name in built_in_presets():
            raise Forbidden(f'preset "{name}" is built in and cannot be deleted')
        with storage_errors(f'delete preset "{name}"'):
            try:
                self._path(name).unlink()
            except FileNotFoundError:
                raise _not_found(name) from None

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"


def _not_found(name: str) -> NotFound:
    return NotFound(f'preset "{name}" not found; `ollaya preset list` shows those there are')
