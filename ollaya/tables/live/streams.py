"""Rows from bytes that arrive in pieces. A line that cannot be read costs only its own row."""

import codecs
import io
import itertools
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ollaya.tables.parsing import RowParser
from ollaya.tables.reading import Table
from ollaya.tables.records import Record
from ollaya.util import jsontext, limits
from ollaya.util.errors import InvalidInput
from ollaya.util.textfiles import is_utf8

CHUNK_BYTES = 65_536
# How much of a line that is too long its row shows.
_SHOWN_CHARACTERS = 200


def stream_records(
    parser: RowParser, chunks: Iterable[bytes], encoding: str | None
) -> Iterator[Record]:
    problems: list[str] = []

    def mended_lines() -> Iterator[str]:
        for line in _lines(chunks, encoding, parser.label):
            if len(line) > limits.BODY_BYTES:
                problems.append(f"it has more than {limits.BODY_BYTES:,} characters")
                yield jsontext.whole_characters(line[:_SHOWN_CHARACTERS].replace('"', "")) + "\n"
            elif not line.isascii() and (mended := jsontext.whole_characters(line)) != line:
                problems.append(f"it is not {encoding or 'UTF-8'} text; give its --encoding")
                yield mended
            else:
                yield line

    for record in parser.records(mended_lines()):
        yield record._replace(problem=problems[0]) if problems else record
        problems.clear()


def whole_lines(start: bytes, encoding: str | None) -> str:
    """Return the text at a stream's start, up to its last line break."""
    text = start.decode(encoding or "utf-8", errors="replace")
    return text[: max(text.rfind("\n"), text.rfind("\r")) + 1]


def has_lines(start: bytes, encoding: str | None, count: int) -> bool:
    lines = whole_lines(start, encoding).splitlines()
    return sum(bool(line.strip("\ufeff \t")) for line in lines) >= count


def parser_from_start(
    start: bytes, suffix: str, expected: Collection[str], encoding: str | None, label: str
) -> RowParser:
    """Return the parser that a file of this suffix would get, if it had only these lines."""
    with tempfile.TemporaryDirectory() as folder:
        sample = Path(folder, f"start{suffix}")
        sample.write_bytes(whole_lines(start, encoding).encode(encoding or "utf-8", "replace"))
        return Table(sample, expected, encoding, label).parser


def _lines(chunks: Iterable[bytes], encoding: str | None, label: str) -> Iterator[str]:
    """Yield each line as soon as it ends. Of one past the limit, not much more is kept."""
    name = "utf-8-sig" if is_utf8(encoding) else str(encoding)
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(name)("surrogateescape"), translate=True
    )
    unfinished = ""
    for chunk in itertools.chain(filter(None, chunks), [b""]):
        try:
            *ended, rest = decoder.decode(chunk, final=not chunk).split("\n")
        except UnicodeError:
            raise InvalidInput(f"{label} is not {encoding} text") from None
        for line in ended:
            yield f"{unfinished}{line}\n"
            unfinished = ""
        if len(unfinished) <= limits.BODY_BYTES:
            unfinished += rest
    if unfinished:
        yield unfinished
