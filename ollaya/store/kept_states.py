"""The states that are kept for a model's review, each as a file in a private folder."""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import Factory, asdict, evolve, frozen

from ollaya.store import files
from ollaya.util import jsontext, limits
from ollaya.util.errors import NotFound
from ollaya.util.jsontext import JsonObject

STATE_ID = re.compile(r"[0-9a-f]{32}")


@frozen(kw_only=True)
class KeptState:
    """A state on which the model was unsure."""

    id: str
    state: Any
    has_photo: bool
    kept_at: float
    # What the model said, as on the wire.
    answers: JsonObject
    # The user's corrections: an option, or a choice's new label, by question id.
    labels: dict[str, str] = Factory(dict)
    # The digest of the model that these corrections made.
    added_to: str | None = None


def state_id(state: object, photo: bytes) -> str:
    return hashlib.sha256(jsontext.compact(state) + photo).hexdigest()[:32]


class KeptStates:
    """One model's kept states. Its folder exists while keeping is on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @property
    def is_on(self) -> bool:
        return self._folder.is_dir()

    def turn_on(self) -> None:
        files.make_private_folder(self._folder)

    def turn_off(self) -> None:
        files.remove_tree(self._folder)

    def all(self) -> list[KeptState]:
        """Return those that can be read, the newest first."""
        found = []
        for path in self._folder.glob("*.json"):
            with suppress(NotFound):
                found.append(self.get(path.stem))
        return sorted(found, key=lambda each: -each.kept_at)

    def get(self, key: str) -> KeptState:
        try:
            return KeptState(**json.loads(self._path(key).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            raise NotFound("that state is no longer kept") from None

    def photo_path(self, key: str) -> Path:
        return self._folder / f"{key}.photo"

    def add(self, arrivals: Iterable[tuple[KeptState, bytes]]) -> None:
        """Keep these, each with any photo. The oldest that nobody has corrected make room."""
        for kept, photo in arrivals:
            if not self._path(kept.id).exists():
                if photo:
                    files.write_privately(self.photo_path(kept.id), photo)
                self._save(kept)
        count = size = 0
        for each in sorted(self.all(), key=_claim_to_stay, reverse=True):
            count = count + 1
            size = size + self._size(each)
            if count > limits.KEPT_STATES or size > limits.KEPT_BYTES:
                self.remove([each.id])

    def correct(self, key: str, labels: dict[str, str]) -> None:
        self._save(evolve(self.get(key), labels=labels, added_to=None))

    def mark_added(self, added: Iterable[KeptState], digest: str) -> None:
        """Note which model has these corrections. They come back if it is taken back."""
        for each in added:
            with suppress(NotFound):
                if self.get(each.id).labels == each.labels:
                    self._save(evolve(each, added_to=digest))

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._path(key).unlink(missing_ok=True)
            self.photo_path(key).unlink(missing_ok=True)

    def clear(self) -> None:
        for path in self._folder.glob("*"):
            path.unlink()

    def _save(self, kept: KeptState) -> None:
        files.write_privately(self._path(kept.id), jsontext.compact(asdict(kept, recurse=False)))

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.json"

    def _size(self, kept: KeptState) -> int:
        photo = self.photo_path(kept.id).stat().st_size if kept.has_photo else 0
        return photo + self._path(kept.id).stat().st_size


def _claim_to_stay(kept: KeptState) -> tuple[bool, float]:
    return bool(kept.labels) and not kept.added_to, kept.kept_at
