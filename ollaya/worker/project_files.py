"""Between a project's file and its collection: rows and labels in, and the labelled file out."""

from collections.abc import Mapping, Sequence

from ollaya.core.levels import option_names
from ollaya.core.questions import Question, Questions
from ollaya.datasets import labels, own_columns, pool, stored_labels
from ollaya.datasets.examples import key_of
from ollaya.datasets.new_labels import with_labels
from ollaya.store import files
from ollaya.store.rows import listing
from ollaya.store.rows.collection import SKIP, Collection, Origin
from ollaya.store.rows.listing import StoredRow
from ollaya.store.rows.owners import project_owner, remove_uploaded_rows
from ollaya.tables.names import fold
from ollaya.tables.reading import Table
from ollaya.tables.records import Record
from ollaya.tables.writing import Dialect, Output
from ollaya.util.advice import Advice, Remedy
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate
from ollaya.worker.context import Context
from ollaya.worker.orders import ImportRows, WriteLabels


def import_rows(context: Context, order: ImportRows) -> JsonObject:
    """Fill the project's collection, in one transaction."""
    project, folder = context.enter(order.project)
    about = order.about or {"questions": project.questions, "text_columns": project.text_columns}
    columns = about["text_columns"]
    questions = {question.id: question for question in validate(about["questions"], Questions)}
    with context.store.rows.writing(project_owner(project.id), creates=True) as collection:
        if order.about or not collection.about:
            remove_uploaded_rows(collection)
            table = Table(folder.rows, columns, label=project.name)
            if not _take(collection, table, columns, questions, order.label_columns, Origin.FILE):
                cause = f"no row has any text in {' and '.join(columns)}"
                raise InvalidInput(Advice(cause, Remedy.CHECK_TEXT_COLUMN))
            if not order.about and folder.first_labels.exists():
                table = Table(folder.first_labels, [*columns, own_columns.PICK])
                _take(
                    collection, table, columns, questions, {k: k for k in questions}, Origin.LABEL
                )
            collection.describe(about)
    if not order.about:
        for path in folder.path.glob(f"{folder.first_labels.name}*"):
            path.unlink()
    return {}


def _take(
    collection: Collection,
    table: Table,
    columns: Sequence[str],
    questions: dict[str, Question],
    label_columns: Mapping[str, str],
    origin: Origin,
) -> bool:
    """Add a table's rows and labels, and return whether any row had a text."""
    for column in *columns, *label_columns.values():
        table.require(column)
    at = table.path.stat().st_mtime
    has_text = False
    for record in table:
        if not (state := pool.state_of(pool.cells_of(record, columns))):
            continue
        has_text = True
        row = collection.add_row(key_of(state), state, is_uploaded=True)
        pick = own_columns.pick_of(record)
        if pick == own_columns.SKIPPED:
            collection.set_label(row, SKIP, pick, origin, at=at)
        for key, column in label_columns.items():
            try:
                value = _value(questions[key], labels.written(record.get(column)))
            except InvalidInput as error:
                raise InvalidInput(f"{record.place} of {table.label}: {error}") from None
            if value is not None:
                if value not in questions[key].options:
                    questions[key] = with_labels(questions[key], [value])
                collection.note_pick(row, pick if pick == own_columns.CHOSEN else "")
                collection.set_label(row, key, value, origin, at=at)
    return has_text


def _value(question: Question, written: str) -> str | None:
    """Return a cell's stored label, or None if it has none."""
    if written in question.options and question.type == "choice":
        return written
    meaning = labels.read_column(question, [written], prefers_names=True, may_add_labels=True)
    if meaning[written] == labels.NO_LABEL:
        return None
    return stored_labels.stored_value(question, written, may_be_new=question.type == "choice")


def write_labels(context: Context, order: WriteLabels) -> JsonObject:
    """Write the rows as they were uploaded, then any from Review, each with its labels."""
    project, folder = context.enter(order.project)
    with context.store.rows.reading(project_owner(project.id)) as collection:
        questions = list(stored_labels.questions_in(collection).values())
        by_key = {row.key: row for row in listing.changed_since(collection, 0)}
    table = Table(folder.rows, project.text_columns, label=project.name)
    added = [*(question.id for question in questions), own_columns.PICK]
    # A column of labels that came with the file gives way to the project's own.
    titles = table.header.titles if table.header else project.columns
    kept = {
        name: title
        for name, title in zip(project.columns, titles, strict=False)
        if fold(name) not in map(fold, added)
    }
    with files.replacing(folder.labels, [folder.path.stat()]) as file:
        output = Output(file, Dialect.of(folder.labels, table), [*kept.values(), *added])
        for record in table:
            state = pool.state_of(pool.cells_of(record, project.text_columns))
            row = by_key.get(key_of(state)) if state else None
            output.write_cells([*map(record.values.get, kept), *_label_cells(row, questions)])
        for row in by_key.values():
            if row.values and not (row.is_uploaded or row.has_photo):
                record = _as_record(row, project.text_columns)
                output.write_cells([*map(record.get, kept), *_label_cells(row, questions)])
    return {}


def _label_cells(row: StoredRow | None, questions: Sequence[Question]) -> list[str | None]:
    values = row.values if row else {}
    cells = [
        dict(zip(question.options, option_names(question), strict=True)).get(values[question.id])
        if question.id in values
        else None
        for question in questions
    ]
    if row and values:
        return [*cells, row.pick or own_columns.RANDOM]
    return [*cells, own_columns.SKIPPED if row and row.is_skipped else None]


def _as_record(row: StoredRow, text_columns: Sequence[str]) -> Record:
    """Return a state from Review as a row of the project's file."""
    record = Record(0, row.state if isinstance(row.state, dict) else {})
    fits = len(text_columns) > 1 and any(map(record.has, text_columns))
    return record if fits else Record(0, {text_columns[0]: row.state})
