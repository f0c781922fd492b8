"""A pipe, which may end at once or never."""

import os
import select
import time
import zlib
from collections.abc import Iterable, Iterator

from ollaya.tables import mails
from ollaya.tables.live.streams import CHUNK_BYTES, has_lines
from ollaya.tables.records import Record
from ollaya.util import jsontext, limits
from ollaya.util.errors import InvalidInput

_LONGEST_START = 4 * limits.MIB
# Once its first row is here, a pipe gets this long to end, and so be read as a file is.
_GRACE_SECONDS = 0.2


class Pipe:
    """An open descriptor, with what has been read of it to tell its format."""

    def __init__(self, descriptor: int, encoding: str | None) -> None:
        self.start = b""
        self.has_ended = False
        self._descriptor = descriptor
        self._encoding = encoding

    def read_start(self) -> None:
        """Read until it has a row, and then for as long as more comes at once."""
        while self._wants_more() and not self._has_a_row():
            self._read()
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._wants_more() and (left := deadline - time.monotonic()) > 0:
            if select.select([self._descriptor], [], [], left)[0]:
                self._read()

    @property
    def suffix(self) -> str:
        """The suffix of a file that starts as it does."""
        if mails.is_mail(self.start):
            return ".mbox" if mails.starts_an_mbox(self.start) else ".eml"
        return {"{": ".jsonl", "[": ".json"}.get(self._first_character, ".csv")

    def chunks(self) -> Iterator[bytes]:
        """Yield all its bytes, from the start."""
        yield self.start
        while not self.has_ended and (chunk := os.read(self._descriptor, CHUNK_BYTES)):
            yield chunk

    @property
    def _first_character(self) -> str:
        text = self.start[:CHUNK_BYTES].decode(self._encoding or "utf-8", errors="replace")
        return text.removeprefix("\ufeff").lstrip()[:1]

    def _has_a_row(self) -> bool:
        return has_lines(self.start, self._encoding, 1 if self._first_character == "{" else 2)

    def _wants_more(self) -> bool:
        return not self.has_ended and len(self.start) < _LONGEST_START

    def _read(self) -> None:
        chunk = os.read(self._descriptor, CHUNK_BYTES)
        self.start += chunk
        self.has_ended = not chunk


def after_the_same_rows(records: Iterable[Record], done: Iterable[str]) -> Iterator[Record]:
    """Yield a pipe's rows with their marks, but for the first, which must be those `done`."""
    marked = (row._replace(mark=f"{zlib.crc32(jsontext.compact(row.values)):x}") for row in records)
    for mark, record in zip(done, marked, strict=False):
        if mark != record.mark:
            raise InvalidInput(
                "cannot resume the output: the input changed; choose another --output, or add "
                "these rows to it with --follow"
            )
    yield from marked
