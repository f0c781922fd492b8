"""`run --input`: every row of a file, a folder or a pipe, with its answers, into another file."""

import hashlib
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path

from ollaya.cli.files.outlasting import Outlasting
from ollaya.cli.files.row_answers import ask_server
from ollaya.cli.files.sources import RunSource, open_source
from ollaya.cli.inputs import parse_state
from ollaya.cli.output import Meter, note
from ollaya.cli.run_context import RunContext
from ollaya.core.levels import names_of
from ollaya.pipeline.answering_rows import DecideRows, answer_rows
from ollaya.pipeline.arrivals import Arrivals
from ollaya.tables import answer_columns, mails
from ollaya.tables.answer_sheet import AnswerSheet, InputRow
from ollaya.tables.names import fold
from ollaya.tables.parsing import Format
from ollaya.tables.reading import format_by_suffix, is_workbook
from ollaya.tables.resuming import Fingerprint, open_output
from ollaya.tables.writing import STANDARD, Dialect, Output
from ollaya.util import jsontext, limits
from ollaya.util.errors import BadFlags, InvalidInput
from ollaya.util.phrases import count_of


def answer_file(context: RunContext, arguments: Namespace) -> None:
    path: Path = arguments.input
    output: Path = arguments.output
    if output.is_dir():
        raise BadFlags("--output names a folder; give it a file's name")
    if is_workbook(output):
        raise BadFlags("--output cannot be a workbook; name a .csv, .tsv or .jsonl file")
    if path.is_file() and output.exists() and output.samefile(path):
        raise BadFlags("--output names the input file; choose another")
    with ExitStack() as cleanup:
        source = open_source(arguments, cleanup)
        _note_columns(source, arguments)
        context.choose_questions()
        if not context.questions:
            raise InvalidInput("a file needs one set of questions; give --questions or --preset")
        if source.is_photos and not (context.sees or context.has_remote):
            raise InvalidInput(
                f"{source.label} is a folder of photos, and {arguments.model} takes none"
            )
        context.load()
        _answer(context, arguments, source)


def _note_columns(source: RunSource, arguments: Namespace) -> None:
    if source.header and (source.header.line > 1 or not arguments.column):
        note(f"the header is line {source.header.line} of {source.label}")
    is_mails = source.photo_folder is None
    columns = mails.COLUMNS if is_mails else source.columns
    if not arguments.column and len(columns) > 1:
        note(f"the state is the columns {', '.join(columns)[:200]} together; --column picks one")


def _answer(context: RunContext, arguments: Namespace, source: RunSource) -> None:
    dialect = Dialect.of(arguments.output, source)
    if arguments.lines and format_by_suffix(arguments.output) is not Format.DELIMITED:
        dialect = Dialect(is_json=True)
    added = partial(_added_columns, context, source)
    sheet = AnswerSheet(source, source.columns, added(), dialect)
    fingerprint = _fingerprint(context, arguments, source)
    opening = open_output(arguments.output, dialect, sheet.titles, fingerprint, source.permissions)
    with opening as output, Meter() as meter:
        if output.rows_done:
            meter.say(f"resuming after {output.rows_done} rows")
        rows: Iterable[InputRow] = _rows(context, arguments, source, output)
        decide: DecideRows = partial(ask_server, context)
        if source.total is None:
            rows = Arrivals(rows, lambda row: len(str(row.record.values)))
            decide = Outlasting(context, None if dialect.is_json else added).ask
        most_rows = 1 if source.is_photos else _most_rows(context, source)
        total = min(source.total or 0, arguments.limit or source.total or 0)
        failed = 0
        written = 0
        for error in answer_rows(rows, decide, sheet, output, most_rows):
            written += 1
            if error is not None:
                failed += 1
                meter.say(error)
            if total:
                meter.show("rows", min(output.rows_done + written, total), total)
        with_errors = f"; {failed} of them have an error in place of answers" if failed else ""
        name = "standard output" if arguments.output == STANDARD else arguments.output
        meter.say(f"wrote {count_of(written, 'row')} to {name}{with_errors}")


def _added_columns(context: RunContext, source: RunSource) -> dict[str, str]:
    return answer_columns.added_columns(
        context.questions or {},
        context.may_abstain,
        context.unanswerable,
        source.columns,
        has_fallback=context.has_fallback,
    )


def _rows(
    context: RunContext, arguments: Namespace, source: RunSource, output: Output
) -> Iterator[InputRow]:
    photo_folder = source.photo_folder if context.sees or source.is_photos else None
    count = arguments.limit and max(0, arguments.limit - output.rows_done)
    for record in islice(source.remaining(output), count):
        row = InputRow.of(record, arguments.column, photo_folder)
        yield _as_typed(row, arguments) if arguments.lines and not row.problem else row


def _as_typed(row: InputRow, arguments: Namespace) -> InputRow:
    """Return the row with its line read as a state on the command line is."""
    try:
        return row._replace(state=parse_state(row.state, must_be_json=arguments.state_json))
    except InvalidInput as error:
        return row._replace(problem=str(error))


def _most_rows(context: RunContext, source: RunSource) -> int:
    """Return how many rows a batch may have within the server's limit on a reply."""
    if context.sees and source.photo_folder:
        # Each row may have a photo of its own.
        return 1
    # An option takes at least four bytes of the questions.
    return max(1, 4 * limits.BATCH_OPTIONS // len(jsontext.compact(context.questions)))


def _fingerprint(context: RunContext, arguments: Namespace, source: RunSource) -> Fingerprint:
    def digest(*parts: object) -> str:
        return hashlib.sha256(jsontext.compact(parts)).hexdigest()

    options = [
        context.request[key]
        for key in ("overflow", "min_confidence", "text")
        if key in context.request
    ]
    # A file whose levels are places must not go on with their names.
    scores = (q for q in (context.questions or {}).values() if q.get("type") == "score")
    levels = filter(None, (names_of(question["criteria"]) for question in scores))
    given = None if context.asks_its_own else context.questions
    exact = {
        "model": digest([shown["digest"] for shown in context.shown]),
        "questions": digest(context.questions, *options, *levels),
    }
    # With --follow, the model may have been taught again.
    by_name = {
        "model's name": digest("name", arguments.model.lower().removesuffix(":latest")),
        "given questions": digest("given", given, *options),
    }
    chosen = map(fold, arguments.column) if arguments.column else [None]
    common = {
        "input": digest(source.identity, context.request.get("images")),
        "column": digest("column", *chosen),
    }
    return Fingerprint(common | exact | by_name, exact if arguments.follow else by_name)
