"""A file that grows and is rotated, read as `tail -F` would, but from where an earlier run ended.

A generation is the file from one rotation to the next. A row's mark has its generation's inode, its
line, and a checksum of the generation's rows so far. The checksum finds the place again, even in a
copy; the inode only says where to look first.
"""

import os
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from ollaya.tables.live.streams import CHUNK_BYTES, stream_records
from ollaya.tables.parsing import RowParser
from ollaya.tables.records import Record
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput

POLL_SECONDS = 0.05
# The last bytes that were read are read again, to see that the file was not emptied meanwhile.
_OVERLAP_BYTES = 256


class _Place(NamedTuple):
    inode: int
    line: int
    checksum: int

    @classmethod
    def of(cls, mark: str) -> Self:
        return cls(*map(int, mark.split()))


class _Emptied(Exception):
    """The file no longer has the bytes that were read from it."""


class FollowedFile:
    """The rows of a file and of those that follow it under its name."""

    def __init__(
        self, path: Path, parser: RowParser, encoding: str | None, tell: Callable[[str], None]
    ) -> None:
        self._path = path
        self._parser = parser
        self._encoding = encoding
        self._tell = tell
        # Such as app.log.1 and app.log-20260504. A compressed one is not read.
        self._rotated_name = re.compile(re.escape(path.name) + r"[._-]\d[\d._-]*")

    def records_after(self, mark: str) -> Iterator[Record]:
        """Yield for ever the rows after the one of that mark, or all of them if it is empty."""
        file, lines_done = self._find(mark)
        while True:
            try:
                for record in self._marked(file, self._until_rotated(file)):
                    if record.line > lines_done:
                        mark = record.mark
                        yield record
                later = self._open(partial(self._generation_after, file))
                lines_done = 0
            except _Emptied:
                later, lines_done = self._find(mark)
            finally:
                file.close()
            file = later

    def _find(self, mark: str) -> tuple[BinaryIO, int]:
        """Return the generation that has the row of that mark, open, and that row's line."""
        if mark:
            place = _Place.of(mark)
            for path in self._candidates(place.inode):
                with suppress(FileNotFoundError):
                    file = path.open("rb")
                    if self._has(file, place):
                        return file, place.line
                    file.close()
            self._tell(
                f"{self._path} was emptied or replaced, and its earlier lines are gone; "
                "reading it from its start"
            )
        return self._open(lambda: next(iter(self._stats([self._path]).items()), None)), 0

    def _has(self, file: BinaryIO, place: _Place) -> bool:
        with suppress(InvalidInput):
            for record in self._marked(file, iter(partial(file.read, CHUNK_BYTES), b"")):
                if record.line >= place.line:
                    return _Place.of(record.mark)[1:] == place[1:]
        return False

    def _marked(self, file: BinaryIO, chunks: Iterable[bytes]) -> Iterator[Record]:
        inode = os.fstat(file.fileno()).st_ino
        checksum = 0
        for record in stream_records(self._parser, chunks, self._encoding):
            checksum = zlib.crc32(jsontext.compact(record.values), checksum)
            yield record._replace(mark=f"{inode} {record.line} {checksum}")

    def _until_rotated(self, file: BinaryIO) -> Iterator[bytes]:
        """Yield its bytes, and wait for more until its writer has gone on to another file."""
        position = 0
        overlap = b""
        is_rotated = False
        while True:
            data = os.pread(file.fileno(), CHUNK_BYTES, position - len(overlap))
            if not data.startswith(overlap):
                raise _Emptied
            if chunk := data[len(overlap) :]:
                position += len(chunk)
                overlap = data[-_OVERLAP_BYTES:]
                yield chunk
            elif is_rotated:
                return
            # It is read once more after this, for what was written just before the writer left.
            elif not (is_rotated := self._generation_after(file) is not None):
                time.sleep(POLL_SECONDS)

    def _generation_after(self, file: BinaryIO) -> tuple[Path, os.stat_result] | None:
        """Return the oldest generation that was written to after this one, if there is one."""
        own = os.fstat(file.fileno())
        current = self._stats([self._path])
        if any(os.path.samestat(stat, own) for stat in current.values()):
            return None
        rotated = self._stats(filter(self._is_rotated, self._path.parent.iterdir()))
        later = [
            (path, stat)
            for path, stat in sorted(rotated.items(), key=lambda each: each[1].st_mtime_ns)
            if stat.st_mtime_ns > own.st_mtime_ns and not os.path.samestat(stat, own)
        ]
        return next((each for each in (*later, *current.items()) if each[1].st_size), None)

    def _candidates(self, inode: int) -> list[Path]:
        """Return the files that may hold an earlier generation, the likeliest first."""
        found = [
            (stat.st_ino == inode, stat.st_mtime_ns, path)
            for path, stat in self._stats(self._path.parent.iterdir()).items()
            if stat.st_ino == inode or path.name == self._path.name or self._is_rotated(path)
        ]
        return [path for *_, path in sorted(found, reverse=True)]

    def _is_rotated(self, path: Path) -> bool:
        return bool(self._rotated_name.fullmatch(path.name))

    @staticmethod
    def _stats(paths: Iterable[Path]) -> dict[Path, os.stat_result]:
        """Return those that are files now, each with its status."""
        found = {}
        for path in paths:
            with suppress(OSError):
                if path.is_file():
                    found[path] = path.stat()
        return found

    @staticmethod
    def _open(choose: Callable[[], tuple[Path, os.stat_result] | None]) -> BinaryIO:
        """Open the chosen file. If a rotation gives its name to another first, choose again."""
        while True:
            with suppress(FileNotFoundError):
                if chosen := choose():
                    file = chosen[0].open("rb")
                    if os.path.samestat(os.fstat(file.fileno()), chosen[1]):
                        return file
                    file.close()
            time.sleep(POLL_SECONDS)
