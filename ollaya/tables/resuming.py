"""An output file that can be cut off at any byte and continued.

The output itself shows how far a run got, so there is no second count to fall out of step. The
first line of a marker beside it holds the run's fingerprint, and the hash of the first row, which
shows that the file is still that run's. For input that can grow, a line follows with each row's
mark. A mark is on disk before its row, and those past the output's last whole row are dropped.
"""

import fcntl
import hashlib
import io
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ollaya.tables.delimited import DELIMITERS
from ollaya.tables.writing import STANDARD, Dialect, Output
from ollaya.util import userfiles
from ollaya.util.errors import InvalidInput

_REMEDY = "remove it or choose another --output"


class Fingerprint(NamedTuple):
    """What a run's answers depend on."""

    # Each by its name in a message.
    digests: dict[str, str]
    # The names of those that this run may have otherwise than an earlier one.
    may_differ: Collection[str]


class _Resumable(Output):
    """Continues an earlier run whose `fingerprint` was the same, and overwrites no other file."""

    def __init__(
        self,
        file: BinaryIO,
        path: Path,
        dialect: Dialect,
        titles: Sequence[str],
        fingerprint: Fingerprint,
    ) -> None:
        super().__init__(file, dialect, titles)
        self._path = path
        self._fingerprint = fingerprint
        self._marker = path.with_name(f".{path.name}.ollaya")
        # Those of the first batch wait for the marker, which waits for the first row.
        self._first_marks = ""
        if file.seek(0, io.SEEK_END):
            self._resume(titles)

    def marks_done(self) -> Iterator[str]:
        if self.rows_done:
            with self._marker.open(errors="replace") as marker:
                yield from (line.strip() for line in islice(marker, 1, 1 + self.rows_done))

    def announce(self, marks: Sequence[str]) -> None:
        lines = "".join(f"{mark}\n" for mark in marks if mark)
        if self._unwritten_header is not None:
            self._first_marks = lines
        elif lines:
            self._write_marker("ab", lines)

    def _write_marker(self, mode: str, text: str) -> None:
        # A mark is made from its row's text.
        with userfiles.open_privately(
            self._marker, mode, [os.fstat(self._file.fileno())]
        ) as marker:
            marker.write(text.encode())
            marker.flush()
            os.fsync(marker.fileno())

    def _drop_unwritten_marks(self) -> None:
        with self._marker.open("r+b") as marker:
            lines = sum(1 for _ in islice(iter(marker.readline, b""), 1 + self.rows_done))
            if 1 < lines <= self.rows_done:
                raise self._not_our_file()
            marker.truncate(marker.tell())

    def _begin(self, first_row: bytes) -> None:
        # A file that was cut inside its first row is ours if that row starts with what is there.
        self._file.seek(0)
        if not first_row.startswith(self._file.read(len(first_row) + 1)):
            raise self._not_our_file()
        self._file.truncate(0)
        digests = [hashlib.sha256(first_row).hexdigest(), *self._fingerprint.digests.values()]
        self._write_marker("wb", f"{' '.join(digests)}\n{self._first_marks}")

    def _resume(self, titles: Sequence[str]) -> None:
        earlier = []
        if self._marker.exists():
            with self._marker.open(errors="replace") as marker:
                earlier = marker.readline().split()
        dialect = self._own_dialect(titles)
        rows, end, start_digest = self._count_rows(dialect or self._dialect)
        if not earlier or (rows and start_digest not in earlier):
            raise self._not_our_file()
        digests, may_differ = self._fingerprint
        changed = [part for part in digests if not (digests[part] in earlier or part in may_differ)]
        if rows and not changed and not dialect:
            changed = ["columns"]
        if changed:
            raise InvalidInput(
                f"cannot resume {self._path}: the {' and the '.join(changed)} changed; {_REMEDY}"
            )
        if rows and dialect:
            self._dialect = dialect
            self._unwritten_header = None
            self.rows_done = rows
            self._drop_unwritten_marks()
            self._file.truncate(end)

    def _own_dialect(self, titles: Sequence[str]) -> Dialect | None:
        """Return the dialect in which the file's header has these titles, if there is one."""
        if self._dialect.is_json:
            return self._dialect
        self._file.seek(0)
        start = self._file.read(len(self._dialect.header(titles)) * 2)
        forms = (
            Dialect(
                False,
                delimiter,
                opening,
                newline,
                "." if delimiter == "," else self._dialect.decimal_mark,
            )
            for delimiter in DELIMITERS
            for newline in ("\r\n", "\n")
            for opening in ("", "\ufeff", f"sep={delimiter}{newline}")
        )
        return next((each for each in forms if start.startswith(each.header(titles))), None)

    def _count_rows(self, dialect: Dialect) -> tuple[int, int, str]:
        """Return the number of whole rows, where they end, and the hash of the file's first one."""
        end = self._file.seek(0)
        records = 0
        quotes = 0
        start = hashlib.sha256()
        while line := self._file.readline():
            if records <= dialect.header_lines:
                start.update(line)
            if not dialect.is_json:
                quotes += line.count(b'"')
            if line.endswith(b"\n") and quotes % 2 == 0:
                records = records + 1
                end = self._file.tell()
        return max(0, records - dialect.header_lines), end, start.hexdigest()

    def _not_our_file(self) -> InvalidInput:
        return InvalidInput(f"{self._path} exists and is not from an earlier run; {_REMEDY}")


@contextmanager
def open_output(
    path: Path,
    dialect: Dialect,
    titles: Sequence[str],
    fingerprint: Fingerprint,
    sources: Sequence[os.stat_result],
) -> Iterator[Output]:
    """Yield the output. A file is resumed, and is no more readable than its `sources`."""
    if path == STANDARD:
        yield Output(sys.stdout.buffer, dialect, titles)
        return
    if userfiles.is_stream(path):
        with path.open("ab") as file:
            yield Output(file, dialect, titles)
        return
    with userfiles.open_privately(path, "a+b", sources) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(f"another run is writing {path}") from None
        yield _Resumable(file, path, dialect, titles, fingerprint)
