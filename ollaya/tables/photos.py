"""Photos as rows: a folder of them, or a column of their paths."""

import base64
from pathlib import Path
from typing import Any, NamedTuple

from ollaya.util.errors import InvalidInput
from ollaya.util.imagefiles import SUFFIXES

# The column that holds a photo's path, in the rows that are made from a folder.
COLUMN = "image"
# Archives, file servers and Windows keep their own copies of photos under these.
_HOUSEKEEPING = (".", "__MACOSX", "@eaDir", "$RECYCLE")


class Folder(NamedTuple):
    """A folder's photos, and its other files."""

    # Both are relative to the folder.
    photos: list[Path]
    strays: list[Path]

    @property
    def notes(self) -> list[str]:
        if not self.strays:
            return []
        count = len(self.strays)
        example = min(self.strays, key=_is_housekeeping)
        files = "file that is" if count == 1 else "files that are"
        return [f"skipped {count:,} {files} no JPEG, PNG or WebP photo, such as {example}"]


def list_folder(folder: Path) -> Folder:
    found = Folder([], [])
    # The top level is listed apart, so that a label's folder may be a link.
    for top in sorted(folder.iterdir()):
        for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
            if not path.is_dir():
                inner = path.relative_to(folder)
                is_photo = names_a_photo(path.name) and not _is_housekeeping(inner)
                (found.photos if is_photo else found.strays).append(inner)
    if not found.photos:
        raise InvalidInput(f"{folder} has no JPEG, PNG or WebP photos")
    return found


def names_a_photo(value: Any) -> bool:
    return isinstance(value, str) and value.lower().endswith(SUFFIXES) and "\n" not in value


def take_photo(state: Any, folder: Path) -> tuple[Any, Path | None]:
    """Return the state without its first photo's path, and that path from `folder`."""
    fields = state if isinstance(state, dict) else {COLUMN: state}
    key = next((key for key, value in fields.items() if names_a_photo(value)), None)
    if key is None:
        return state, None
    rest = {name: value for name, value in fields.items() if name != key}
    left = next(iter(rest.values())) if len(rest) == 1 else rest
    return left if isinstance(left, str) else rest or "", folder / fields[key].replace("\\", "/")


def encoded(path: Path) -> str:
    try:
        return base64.b64encode(path.read_bytes()).decode()
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def _is_housekeeping(path: Path) -> bool:
    return any(part.startswith(_HOUSEKEEPING) for part in path.parts)
