"""What `run --input` reads: a file, a folder, a mailbox or a pipe, whole or as it arrives."""

import os
import stat
import tempfile
import time
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from attrs import evolve, frozen

from ollaya.cli.output import note
from ollaya.tables import folders
from ollaya.tables.answer_sheet import survey
from ollaya.tables.delimited import Header
from ollaya.tables.folders import FolderTable
from ollaya.tables.live import streams
from ollaya.tables.live.following import POLL_SECONDS, FollowedFile
from ollaya.tables.live.pipes import Pipe, after_the_same_rows
from ollaya.tables.live.watching import watched_records
from ollaya.tables.parsing import Format, RowParser
from ollaya.tables.reading import Table, format_by_suffix, holds_files, is_json_lines, open_table
from ollaya.tables.records import Record
from ollaya.tables.writing import STANDARD, Output, is_unnamed
from ollaya.util import limits, userfiles
from ollaya.util.errors import BadFlags


@frozen(kw_only=True)
class RunSource:
    """A run's input."""

    label: str
    # Only its suffix counts.
    path: Path
    header: Header | None
    columns: Sequence[str]
    # None for live input.
    total: int | None
    # What an earlier run's input must have been, for this one to go on from it.
    identity: str
    # Returns the rows that are not in the output yet.
    remaining: Callable[[Output], Iterator[Record]]
    # Where a photo's path in a row starts. None for mails, whose senders must not name files.
    photo_folder: Path | None
    is_photos: bool = False
    # Of what the rows come from, which the output is no more readable than.
    permissions: Sequence[os.stat_result] = ()


def open_source(arguments: Namespace, cleanup: ExitStack) -> RunSource:
    path: Path = arguments.input
    if arguments.lines and holds_files(path):
        raise BadFlags(f"--lines is for a file or a pipe of text, which {path} is not")
    if path == STANDARD or userfiles.is_stream(path):
        return _piped(arguments, cleanup)
    if arguments.follow:
        return _followed(arguments)
    if arguments.lines:
        return evolve(_piped(arguments, cleanup), photo_folder=path.parent)
    return _whole(arguments, open_table(path, arguments.column, arguments.encoding, str(path)))


def _whole(arguments: Namespace, table: Table | FolderTable) -> RunSource:
    for column in arguments.column:
        table.require(column)
    columns, total = survey(table, arguments.column)
    for text in table.notes:
        note(text)
    if isinstance(table, FolderTable):

        def not_yet_written(output: Output) -> Iterator[Record]:
            done = set(map(folders.lasting_part, output.marks_done()))
            for entry in table.entries:
                yield from entry.records(lambda mark: folders.lasting_part(mark) not in done)

        return _of_folder(table, total, not_yet_written)
    return RunSource(
        label=table.label,
        path=table.path,
        header=table.header,
        columns=columns,
        total=total,
        identity=table.digest(),
        remaining=lambda output: islice(table, output.rows_done, None),
        photo_folder=None if table.parser.format is Format.MAIL else table.folder,
        permissions=[table.path.stat()],
    )


def _of_folder(
    table: FolderTable, total: int | None, remaining: Callable[[Output], Iterator[Record]]
) -> RunSource:
    return RunSource(
        label=table.label,
        # Mails have many lines, which JSON Lines keeps apart for the next program.
        path=Path("mails.jsonl") if table.holds_mails else table.path,
        header=None,
        columns=table.columns,
        total=total,
        identity=f"the files of {table.path.resolve().name}",
        remaining=remaining,
        photo_folder=None if table.holds_mails else table.folder,
        is_photos=not table.holds_mails,
        permissions=[table.path.stat()],
    )


def _live(
    arguments: Namespace,
    parser: RowParser,
    path: Path,
    remaining: Callable[[Output], Iterator[Record]],
) -> RunSource:
    for column in arguments.column:
        parser.require(column)
    return RunSource(
        label=parser.label,
        path=path,
        header=parser.header,
        columns=parser.columns,
        total=None,
        identity=f"the lines of {path.name}",
        remaining=remaining,
        photo_folder=path.parent,
    )


def _piped(arguments: Namespace, cleanup: ExitStack) -> RunSource:
    path: Path = arguments.input
    label = "standard input" if path == STANDARD else str(path)
    descriptor = 0 if path == STANDARD else cleanup.enter_context(path.open("rb")).fileno()
    status = os.fstat(descriptor)
    is_file = stat.S_ISREG(status.st_mode)
    pipe = Pipe(descriptor, arguments.encoding)
    if not arguments.lines:
        pipe.read_start()

    def after_done(records: Iterator[Record], output: Output) -> Iterator[Record]:
        return after_the_same_rows(records, () if arguments.follow else output.marks_done())

    is_live = pipe.suffix == ".csv" or (pipe.suffix == ".jsonl" and _keeps_any_key(arguments))
    named = Path(f"input{pipe.suffix}")
    if arguments.lines or (is_live and not (is_file or pipe.has_ended)):
        parser = _parser(arguments, pipe.start, named, label)
        records = streams.stream_records(parser, pipe.chunks(), arguments.encoding)
        source = _live(arguments, parser, named, lambda output: after_done(records, output))
    else:
        # A table is read twice.
        copy = cleanup.enter_context(tempfile.TemporaryDirectory()) / named
        with copy.open("wb") as file:
            file.writelines(pipe.chunks())
        table = open_table(copy, arguments.column, arguments.encoding, label)
        source = _whole(arguments, table)
        source = evolve(source, remaining=lambda output: after_done(iter(table), output))
    return evolve(
        source,
        identity=f"a pipe in {arguments.encoding}",
        photo_folder=source.photo_folder and Path(),
        permissions=[status] if is_file else [],
    )


def _followed(arguments: Namespace) -> RunSource:
    path: Path = arguments.input
    if format_by_suffix(path) is Format.MAIL:
        raise BadFlags("one mail does not grow; give --follow its folder")
    if not _can_be_followed(arguments):
        note(f"waiting for the first row of {path}")
        while not _can_be_followed(arguments):
            time.sleep(10 * POLL_SECONDS)
    if holds_files(path):
        table = FolderTable(path)
        for column in arguments.column:
            table.require(column)
        for text in table.notes:
            note(text)
        return _of_folder(table, None, lambda out: watched_records(table, set(out.marks_done())))
    parser = _parser(arguments, _start_of(path), path, str(path))
    if parser.format is Format.JSON and not _keeps_any_key(arguments):
        raise BadFlags("a later row may have other keys, so give --output a .jsonl file")
    followed = FollowedFile(path, parser, arguments.encoding, note)

    def after_the_last(output: Output) -> Iterator[Record]:
        yield from followed.records_after("".join(deque(output.marks_done(), maxlen=1)))

    return evolve(_live(arguments, parser, path, after_the_last), permissions=[path.stat()])


def _can_be_followed(arguments: Namespace) -> bool:
    """Whether the input is there, with enough in it to tell what its rows are."""
    path: Path = arguments.input
    if path.is_dir():
        return any(entry.kind is not folders.Kind.STRAY for entry in folders.list_entries(path))
    if not path.exists():
        return False
    if _declared_format(arguments, path) or holds_files(path):
        return True
    return streams.has_lines(_start_of(path), arguments.encoding, 2)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(limits.MIB)


def _declared_format(arguments: Namespace, path: Path) -> Format | None:
    """Return the format of live rows, unless it takes their first lines to tell."""
    kind = Format.LINES if arguments.lines else format_by_suffix(path)
    return kind if kind is Format.JSON or (kind is Format.LINES and not arguments.column) else None


def _parser(arguments: Namespace, start: bytes, path: Path, label: str) -> RowParser:
    if kind := _declared_format(arguments, path):
        return RowParser(kind, label, arguments.column)
    return streams.parser_from_start(
        start, path.suffix, arguments.column, arguments.encoding, label
    )


def _keeps_any_key(arguments: Namespace) -> bool:
    """Whether rows of JSON are written as JSON. A table needs all its columns at the start."""
    output: Path = arguments.output
    return is_json_lines(output) or is_unnamed(output)
