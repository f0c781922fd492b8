"""The file of labels. What is in it stays as it is, and this run's rows follow it."""

import fcntl
import os
import re
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ollaya.core.questions import Question, Questions, to_json
from ollaya.datasets.rows import RowFile
from ollaya.store import files
from ollaya.tables.names import fold
from ollaya.tables.parsing import Format
from ollaya.tables.reading import Table, format_by_suffix, is_workbook
from ollaya.tables.records import Record
from ollaya.tables.writing import Dialect, Source
from ollaya.util import jsontext, userfiles
from ollaya.util.errors import BadFlags, InvalidInput
from ollaya.util.textfiles import is_utf8

_LINE_END = re.compile(r"(\r\n?|\n)")


def questions_path(labels: Path) -> Path:
    """Return the file that keeps the questions as they were given."""
    return labels.with_name(f"{labels.name}.questions.json")


def check_path(labels: Path, source: Path | None) -> None:
    if format_by_suffix(labels) in (Format.JSON, Format.MAIL) or is_workbook(labels):
        raise BadFlags("the labels go into a CSV file; give --labels a name that ends in .csv")
    if source and labels.resolve() == source.resolve():
        raise BadFlags("the input is never changed, so --labels must name another file")
    if labels.is_dir() or userfiles.is_stream(labels) or not labels.absolute().parent.is_dir():
        raise BadFlags(f"cannot write {labels}; name a file in a folder that exists")


def _claim(labels: Path) -> tuple[Path, int]:
    """Lock the file against other processes, and return the lock's path and descriptor.

    The file itself is replaced at each change, so the lock is beside it.
    """
    path = labels.resolve().with_name(f".{labels.resolve().name}.lock")
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        raise InvalidInput(
            f"{labels} is being labelled by another program; end that one, or name another file"
        ) from None
    # Its last holder removed it meanwhile, so others would not see this lock.
    if os.fstat(descriptor).st_nlink == 0:
        os.close(descriptor)
        return _claim(labels)
    return path, descriptor


def _release(lock: Path, descriptor: int) -> None:
    lock.unlink(missing_ok=True)
    os.close(descriptor)


class LabelsFile:
    """A table that is replaced whole at each change, so that a kill never leaves half a row."""

    def __init__(
        self,
        file: RowFile,
        text_columns: Sequence[str],
        other_columns: Sequence[str],
        source: Source | None,
        encoding: str | None,
    ) -> None:
        path = file.path
        self.path = path
        self._label = file.label
        self._encoding = "utf-8" if is_utf8(encoding) else str(encoding)
        weakref.finalize(self, _release, *_claim(path))
        self._quoted = [source.path.stat()] if source else []
        self._seen = self._stamp()
        self._table: Table | None = None
        self._columns = [*text_columns, *other_columns]
        if not (self._seen and path.stat().st_size):
            self._dialect = Dialect.of(path, source) if source else Dialect()
            if not is_utf8(encoding):
                self._dialect = self._dialect._replace(opening="")
            self._start = self._dialect.header(self._columns).decode()
            return
        self._quoted.append(path.stat())
        self._table = table = Table(path, self._columns, encoding, file.label)
        if not table.header:
            raise InvalidInput(f"{file.label} is no table of labels; give --labels another name")
        for column in text_columns:
            table.require(column)
        missing = [column for column in other_columns if not table.has(column)]
        self._columns = [*table.header.names, *missing]
        self._dialect = Dialect(
            delimiter=table.header.delimiter, newline=table.header.saved.newline
        )
        self._start = self._widened(
            path.read_bytes().decode(self._encoding), table.header.line, missing
        )

    def __iter__(self) -> Iterator[Record]:
        """Yield the rows that it had at the start."""
        for record in self._table or ():
            if record.problem:
                raise InvalidInput(f"{record.place} of {self._label}: {record.problem}")
            yield record

    def save(self, rows: Sequence[Mapping[str, str]]) -> None:
        """Write what it had at the start, then these rows, which are cells by column."""
        if self._stamp() != self._seen:
            raise InvalidInput(
                f"another program has changed {self._label}, so the last answer was not written; "
                "close that program and start again"
            )
        folded = ({fold(name): cell for name, cell in row.items()} for row in rows)
        lines = (
            self._dialect.line(row.get(fold(name)) for name in self._columns) for row in folded
        )
        try:
            data = (self._start + b"".join(lines).decode()).encode(self._encoding)
        except UnicodeError:
            raise InvalidInput(f"a label has letters that {self._encoding} lacks") from None
        with files.replacing(self.path.resolve(), self._quoted) as file:
            file.write(data)
        self._seen = self._stamp()

    def save_questions(self, questions: Sequence[Question]) -> None:
        with files.replacing(questions_path(self.path), self._quoted) as file:
            file.write(jsontext.indented(to_json(Questions(tuple(questions)))) + b"\n")

    def _widened(self, text: str, header_line: int, titles: Sequence[str]) -> str:
        """Return the file's text with more titles in its header, and with its last line ended."""
        if not text.endswith(("\r", "\n")):
            text += self._dialect.newline
        pieces = _LINE_END.split(text, header_line)
        if titles:
            more = self._dialect.line(["", *titles]).decode().removesuffix(self._dialect.newline)
            pieces[2 * (header_line - 1)] += more
        return "".join(pieces)

    def _stamp(self) -> tuple[int, int, int] | None:
        stat = self.path.stat() if self.path.exists() else None
        return stat and (stat.st_ino, stat.st_mtime_ns, stat.st_size)
