"""`run --input`: every row of a file, or photo of a folder, with its answers, into another file."""

import hashlib
import os
import shutil
import stat
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from ollaya.cli.files.row_answers import ask_server
from ollaya.cli.output import Meter, note
from ollaya.cli.run_context import RunContext
from ollaya.core.levels import names_of
from ollaya.pipeline.answering_rows import answer_rows
from ollaya.tables import answer_columns, mails
from ollaya.tables.answer_sheet import AnswerSheet, InputRow, survey
from ollaya.tables.names import fold
from ollaya.tables.reading import PhotoTable, Table, is_workbook
from ollaya.tables.writing import STANDARD, Dialect, open_output
from ollaya.util import jsontext, limits, userfiles
from ollaya.util.errors import BadFlags, InvalidInput
from ollaya.util.phrases import count_of
from ollaya.util.textfiles import open_text


def answer_file(context: RunContext, arguments: Namespace) -> None:
    output: Path = arguments.output
    if output.is_dir():
        raise BadFlags("--output names a folder; give it a file's name")
    if is_workbook(output):
        raise BadFlags("--output cannot be a workbook; name a .csv, .tsv or .jsonl file")
    with _as_a_file(arguments.input, arguments.encoding) as path:
        if output != STANDARD and output.exists() and path.exists() and output.samefile(path):
            raise BadFlags("--output names the input file; choose another")
        label = "standard input" if arguments.input == STANDARD else str(arguments.input)
        if path.is_dir():
            _answer_table(context, arguments, PhotoTable(path))
        else:
            _answer_table(
                context, arguments, Table(path, arguments.column, arguments.encoding, label)
            )


@contextmanager
def _as_a_file(path: Path, encoding: str | None) -> Iterator[Path]:
    """Yield the input's path. A pipe is copied to a file, as a table is read twice."""
    if not _is_piped(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        kept = Path(folder, "input")
        source = os.fdopen(os.dup(0), "rb") if path == STANDARD else path.open("rb")
        with source, kept.open("wb") as file:
            shutil.copyfileobj(source, file)
            # The output gets the permissions of a file that was redirected here.
            if stat.S_ISREG(mode := os.fstat(source.fileno()).st_mode):
                kept.chmod(stat.S_IMODE(mode) | stat.S_IRUSR)
        yield kept.rename(kept.with_suffix(_suffix_by_content(kept, encoding)))


def _suffix_by_content(path: Path, encoding: str | None) -> str:
    with path.open("rb") as file:
        if mails.is_mail(file.read(limits.MIB)):
            return ".eml"
    with open_text(path, encoding, "standard input") as text:
        return ".jsonl" if text.read(4096).lstrip().startswith(("{", "[")) else ".csv"


def _is_piped(path: Path) -> bool:
    return path == STANDARD or userfiles.is_stream(path)


def _answer_table(context: RunContext, arguments: Namespace, table: Table | PhotoTable) -> None:
    chosen: list[str] = arguments.column
    for column in chosen:
        table.require(column)
    columns, total = survey(table, chosen)
    if table.header and (table.header.line > 1 or not chosen):
        note(f"the header is line {table.header.line} of {table.label}")
    if not chosen and len(columns) > 1:
        note(f"the state is the columns {', '.join(columns)[:200]} together; --column picks one")
    for text in table.notes:
        note(text)
    context.choose_questions()
    if not context.questions:
        raise InvalidInput("a file needs one set of questions; give --questions or --preset")
    if table.path.is_dir() and not context.sees:
        raise InvalidInput(f"{table.label} is a folder of photos, and {arguments.model} takes none")
    context.load()
    added = answer_columns.added_columns(
        context.questions,
        context.may_abstain,
        context.unanswerable,
        columns,
        has_fallback=context.has_fallback,
    )
    total = min(total, arguments.limit or total)
    failed = 0
    dialect = Dialect.of(arguments.output, table)
    fingerprint = _fingerprint(context, table, chosen)
    sheet = AnswerSheet(table, columns, added, dialect)
    folder = Path() if _is_piped(arguments.input) else table.folder
    opening = open_output(arguments.output, dialect, sheet.titles, fingerprint, table.path.stat())
    with opening as output, Meter() as meter:
        if output.rows_done:
            meter.say(f"resuming after {output.rows_done} rows")
        records = islice(table, output.rows_done, total)
        rows = (InputRow.of(record, chosen, folder if context.sees else None) for record in records)
        errors = answer_rows(rows, partial(ask_server, context), sheet, output, _most_rows(context))
        for done, error in enumerate(errors, output.rows_done + 1):
            if error is not None:
                failed += 1
                meter.say(error)
            meter.show("rows", done, total)
        with_errors = f"; {failed} of them have an error in place of answers" if failed else ""
        name = "standard output" if arguments.output == STANDARD else arguments.output
        written = max(0, total - output.rows_done)
        meter.say(f"wrote {count_of(written, 'row')} to {name}{with_errors}")


def _most_rows(context: RunContext) -> int:
    """Return how many rows a batch may have within the server's limit on a reply."""
    if context.sees:
        # Each row may have a photo of its own.
        return 1
    # An option takes at least four bytes of the questions.
    return max(1, 4 * limits.BATCH_OPTIONS // len(jsontext.compact(context.questions)))


def _fingerprint(
    context: RunContext, table: Table | PhotoTable, chosen: Sequence[str]
) -> dict[str, str]:
    def digest(*parts: object) -> str:
        return hashlib.sha256(jsontext.compact(parts)).hexdigest()

    options = [
        context.request[key]
        for key in ("overflow", "min_confidence", "text")
        if key in context.request
    ]
    # A file whose levels are places must not go on with their names.
    scores = (q for q in (context.questions or {}).values() if q.get("type") == "score")
    options += filter(None, (names_of(question["criteria"]) for question in scores))
    return {
        "input": digest(table.digest(), context.request.get("images")),
        "column": digest("column", *(map(fold, chosen) if chosen else [None])),
        "model": digest([shown["digest"] for shown in context.shown]),
        "questions": digest(context.questions, *options),
    }
