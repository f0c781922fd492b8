"""A folder of photos or of mails, or one mailbox, as a table."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from ollaya.tables import mails, photos
from ollaya.tables.names import fold
from ollaya.tables.records import Record
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput

# Archives, file servers and Windows keep their own copies of files under these.
_HOUSEKEEPING = (".", "__MACOSX", "@eaDir", "$RECYCLE")

# Whether the row of that `Record.mark` is to be read.
IsWanted = Callable[[str], bool]


class Kind(Enum):
    """What a file in a folder holds."""

    PHOTO = auto()
    MAIL = auto()
    MBOX = auto()
    MAILDIR = auto()
    STRAY = auto()


class Entry(NamedTuple):
    """A file in a folder, or a Maildir."""

    path: Path
    # Its path from the folder.
    name: Path
    kind: Kind

    @property
    def label(self) -> str:
        """The name of the folder or mailbox at the top that it is in, or "" if there is none."""
        is_mailbox = self.kind in (Kind.MBOX, Kind.MAILDIR)
        if len(self.name.parts) < (1 if is_mailbox else 2):
            return ""
        top = Path(self.name.parts[0])
        return top.stem if top.suffix.lower() in mails.MBOX_SUFFIXES else top.name

    def records(self, is_wanted: IsWanted = lambda _: True) -> Iterator[Record]:
        """Yield its rows, each with a mark. A file that has gone since it was listed has none."""
        readers = {Kind.MBOX: self._in_mbox, Kind.MAILDIR: self._in_maildir}
        with suppress(FileNotFoundError):
            yield from readers.get(self.kind, self._itself)(is_wanted)

    def _itself(self, is_wanted: IsWanted) -> Iterator[Record]:
        stat = self.path.stat() if self.path.exists() else self.path.lstat()
        mark = _digest(str(self.name), stat.st_size)
        if self.kind is Kind.PHOTO:
            # A camera may write each still under the same name.
            mark += f" {stat.st_mtime_ns}"
        if not is_wanted(mark):
            return
        if self.kind is Kind.PHOTO:
            yield Record(0, {photos.COLUMN: str(self.name)}, mark=mark)
            return
        try:
            record = mails.record(str(self.name), self.path.read_bytes())
        except PermissionError as error:
            problem = f"cannot read {self.name}: {error.strerror}"
            record = mails.record(str(self.name), b"")._replace(problem=problem)
        yield record._replace(mark=mark)

    def _in_mbox(self, is_wanted: IsWanted) -> Iterator[Record]:
        copies = Counter[str]()
        for number, (envelope, data) in enumerate(mails.in_mbox(self.path), 1):
            # A mail program adds headers to a mail and removes other mails, but leaves its body.
            body = data.partition(b"\n\n")[2].rstrip()
            content = hashlib.sha256(envelope + body).hexdigest()
            copies[content] += 1
            if is_wanted(mark := _digest(str(self.name), content, copies[content])):
                name = self.name if self.name.parts else self.path.name
                yield mails.record(f"{name}#{number}", data)._replace(mark=mark)

    def _in_maildir(self, is_wanted: IsWanted) -> Iterator[Record]:
        def mark_of(key: str) -> str:
            return _digest(str(self.name), key)

        for key, data in mails.in_maildir(self.path, lambda key: is_wanted(mark_of(key))):
            yield mails.record(str(self.name / key), data)._replace(mark=mark_of(key))


def lasting_part(mark: str) -> str:
    """Return what is left of a row's mark when its folder is copied, which changes the times."""
    return mark.partition(" ")[0]


def list_entries(path: Path) -> list[Entry]:
    """Return all that is in a folder, in order, or else the mbox itself."""
    if not path.is_dir():
        return [Entry(path, Path(), Kind.MBOX)]
    return list(_walk(path, Path()))


class FolderTable:
    """Its rows are a folder's photos, as the one column of their paths, or else its mails."""

    header = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path
        self.label = str(path)
        listed = list_entries(path)
        kinds = Counter(entry.kind for entry in listed)
        has_mailbox = bool(kinds[Kind.MBOX] or kinds[Kind.MAILDIR])
        self.holds_mails = has_mailbox or kinds[Kind.MAIL] > kinds[Kind.PHOTO]
        self.entries = list(filter(self.holds, listed))
        if not self.entries:
            raise InvalidInput(f"{path} has no JPEG, PNG or WebP photos, and no mails")
        self.notes = self._notes([entry.name for entry in listed if not self.holds(entry)])

    @property
    def columns(self) -> tuple[str, ...]:
        return (*mails.ORIGIN_COLUMNS, *mails.COLUMNS) if self.holds_mails else (photos.COLUMN,)

    def holds(self, entry: Entry) -> bool:
        return entry.kind is not Kind.STRAY and (entry.kind is not Kind.PHOTO) == self.holds_mails

    def __iter__(self) -> Iterator[Record]:
        return (record for entry in self.entries for record in entry.records())

    def require(self, column: str) -> None:
        if not self.holds_mails:
            raise InvalidInput(f"{self.label} is a folder of photos, and has no column {column!r}")
        if fold(column) not in self.columns:
            raise InvalidInput(
                f"{self.label} has no column {column!r}; each mail has {', '.join(self.columns)}"
            )

    def _notes(self, strays: list[Path]) -> list[str]:
        if not strays:
            return []
        files = "file that is" if len(strays) == 1 else "files that are"
        wanted = "mail, or hidden" if self.holds_mails else "JPEG, PNG or WebP photo"
        example = min(strays, key=_is_housekeeping)
        return [f"skipped {len(strays):,} {files} no {wanted}, such as {example}"]


def _walk(folder: Path, name: Path) -> Iterator[Entry]:
    is_maildir = mails.is_maildir(folder)
    if is_maildir:
        yield Entry(folder, name, Kind.STRAY if _is_housekeeping(name) else Kind.MAILDIR)
    for path in sorted(folder.iterdir()):
        inner = name / path.name
        if not os.path.isdir(path):  # noqa: PTH112
            yield Entry(path, inner, _kind_of(path, inner))
        # A label's folder may be a link. A deeper link could lead in a circle.
        elif not (is_maildir and path.name in mails.MAILDIR_FOLDERS) and not (
            name.parts and path.is_symlink()
        ):
            try:
                yield from _walk(path, inner)
            except OSError:
                yield Entry(path, inner, Kind.STRAY)


def _kind_of(path: Path, name: Path) -> Kind:
    if _is_housekeeping(name):
        return Kind.STRAY
    if photos.names_a_photo(path.name):
        return Kind.PHOTO
    if path.suffix.lower() == ".eml":
        return Kind.MAIL
    return Kind.MBOX if mails.is_mbox(path) else Kind.STRAY


def _is_housekeeping(path: Path) -> bool:
    return any(part.startswith(_HOUSEKEEPING) for part in path.parts)


def _digest(*parts: object) -> str:
    return hashlib.sha256(jsontext.compact(parts)).hexdigest()[:20]
