"""An output file that can be cut off at any byte and then continued."""

import csv
import fcntl
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ollaya import jsontext
from ollaya.errors import InvalidInput
from ollaya.tables.reading import is_json_lines

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?([eE][+-]?[0-9]+)?")


def cell_text(value: object) -> str:
    """A spreadsheet runs what starts like a formula, so such text gets an apostrophe in front."""
    text = (
        value
        if isinstance(value, str)
        else ""
        if value is None
        else jsontext.compact(value).decode()
    )
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class Output:
    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self.is_json = file, is_json_lines(path)
        self._delimiter = "\t" if path.suffix.lower() == ".tsv" else ","
        self.rows_done = 0

    def write_cells(self, cells: Iterable[object]) -> None:
        text = io.StringIO()
        csv.writer(text, delimiter=self._delimiter).writerow(map(cell_text, cells))
        self._write(text.getvalue().encode())

    def write_object(self, value: object) -> None:
        self._write(jsontext.compact(value) + b"\n")

    def whole_rows(self) -> tuple[int, int]:
        """How many rows are complete, the header aside, and where the last of them ends."""
        self._file.seek(0)
        rows = end = quotes = 0
        while line := self._file.readline():
            quotes += 0 if self.is_json else line.count(b'"')
            if line.endswith(b"\n") and quotes % 2 == 0:
                rows, end = rows + 1, self._file.tell()
        return max(0, rows - (not self.is_json)), end

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()


@contextmanager
def open_output(
    path: Path, columns: Sequence[str], fingerprint: dict[str, str]
) -> Iterator[Output]:
    """Continues an earlier run whose `fingerprint` was the same, and overwrites no other file.

    The output itself shows how far that run got, so there is no second record to fall out of step.
    """
    marker = path.with_name(f".{path.name}.ollaya")
    with path.open("a+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidInput(f"another run is writing {path}") from None
        output = Output(file, path)
        if file.tell() and not marker.exists():
            raise InvalidInput(
                f"{path} exists and is not from an earlier run; "
                "remove it or choose another --output"
            )
        output.rows_done, end = output.whole_rows()
        if output.rows_done:
            earlier = marker.read_text().split()
            if changed := [part for part, digest in fingerprint.items() if digest not in earlier]:
                raise InvalidInput(
                    f"cannot resume {path}: the {' and the '.join(changed)} changed; "
                    "remove it or choose another --output"
                )
            file.truncate(end)
        else:
            file.truncate(0)
            marker.write_text("\n".join(fingerprint.values()))
            if not output.is_json:
                output.write_cells(columns)
        yield output
