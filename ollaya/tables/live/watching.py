"""A folder or a mailbox that gains photos or mails."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ollaya.tables.folders import Entry, FolderTable, Kind, list_entries
from ollaya.tables.records import Record

_POLL_SECONDS = 0.25
# Listing a large folder again and again must leave the processor to the model.
_REST_PER_LISTING = 10
# A file is read once it has not changed for a while, which is longer if it lacks its end.
_QUIET_SECONDS = 1.0
_QUIET_SECONDS_IF_CUT = 60.0
_JPEG_END = b"\xff\xd9"
_PNG_END = b"IEND\xaeB`\x82"


class _Stamp(NamedTuple):
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> "_Stamp | None":
        with suppress(FileNotFoundError):
            stat = path.stat()
            return cls(stat.st_size, stat.st_mtime_ns)
        return None


class _Seen(NamedTuple):
    stamp: _Stamp | None
    # By our own clock, as that of a camera or a file server may be wrong.
    since: float
    is_read: bool = False


def watched_records(table: FolderTable, done: set[str]) -> Iterator[Record]:
    """Yield for ever each row whose mark is not among those `done`."""
    seen: dict[Path, _Seen] = {}
    while True:
        started = time.monotonic()
        entries = []
        with suppress(FileNotFoundError):
            entries = list(filter(table.holds, list_entries(table.path)))
        seen = {each.path: _as_now(each.path, seen.get(each.path)) for each in entries}
        rest = max(_POLL_SECONDS, _REST_PER_LISTING * (time.monotonic() - started))
        for entry in entries:
            own = seen[entry.path]
            # Mail is written elsewhere, and moved into a Maildir whole.
            is_maildir = entry.kind is Kind.MAILDIR
            if not is_maildir and (own.is_read or not _is_written(entry, own)):
                continue
            for record in entry.records(lambda mark: mark not in done):
                if not is_maildir and _Stamp.of(entry.path) != own.stamp:
                    break
                done.add(record.mark)
                yield record
            seen[entry.path] = own._replace(is_read=True)
        time.sleep(rest)


def _as_now(path: Path, before: _Seen | None) -> _Seen:
    stamp = _Stamp.of(path)
    return before if before and before.stamp == stamp else _Seen(stamp, time.monotonic())


def _is_written(entry: Entry, seen: _Seen) -> bool:
    quiet = time.monotonic() - seen.since
    return quiet >= _QUIET_SECONDS_IF_CUT or (quiet >= _QUIET_SECONDS and _has_its_end(entry))


def _has_its_end(entry: Entry) -> bool:
    """Whether the file ends as its format does. A lone mail has no sign of its end."""
    try:
        with entry.path.open("rb") as file:
            start = file.read(8)
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 64))
            end = file.read().rstrip(b"\0")
    except OSError:
        return False
    if entry.kind is Kind.MAIL:
        return size > 0
    if entry.kind is Kind.MBOX:
        return end.endswith((b"\n\n", b"\n\r\n")) and not Path(f"{entry.path}.lock").exists()
    if start.startswith(b"RIFF"):
        return size >= 8 + int.from_bytes(start[4:], "little")
    return end.endswith((_JPEG_END, _PNG_END))
