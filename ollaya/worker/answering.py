"""`ollaya run --input` for the server: a project's whole file with a model's answers."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from ollaya.core.questions import to_json
from ollaya.core.requests import DecideRequest
from ollaya.core.results import Decision
from ollaya.models import resolve
from ollaya.pipeline.answering_rows import answer_rows
from ollaya.pipeline.local import LocalModel
from ollaya.pipeline.plan import Decided, Planner
from ollaya.store import files
from ollaya.tables.answer_columns import added_columns
from ollaya.tables.answer_sheet import AnswerSheet, InputRow, survey
from ollaya.tables.reading import Table
from ollaya.tables.writing import Dialect, Output
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject
from ollaya.worker.context import Context
from ollaya.worker.orders import AnswerRows

_ROWS_A_REPORT = 50


def answer_project(context: Context, order: AnswerRows) -> JsonObject:
    """Write the project's file of answers, and return its `rows` and how many `failed`."""
    project, folder = context.enter(order.project)
    model = resolve.find(context.store, order.model)
    if not model.taught_questions:
        raise InvalidInput(f"{model.name} is not a taught model; teach one from the project")
    questions = model.questions or model.taught_questions
    table = Table(folder.rows, project.text_columns, label=project.name)
    columns, total = survey(table, project.text_columns)
    added = added_columns(to_json(questions), True, (), columns, has_fallback=bool(model.fallback))
    dialect = Dialect.of(folder.answers, table)
    failed = 0
    sheet = AnswerSheet(table, columns, added, dialect)
    rows = (InputRow.of(record, project.text_columns, None) for record in table)
    with (
        closing(LocalModel(context.store, model)) as loaded,
        files.replacing(folder.answers, [folder.path.stat()]) as file,
    ):
        planner = loaded.planner(DecideRequest(model=order.model, questions=questions))
        output = Output(file, dialect, sheet.titles)
        errors = answer_rows(rows, partial(_decide, loaded, planner), sheet, output)
        for done, error in enumerate(errors, 1):
            failed += error is not None
            if done % _ROWS_A_REPORT == 0 or done in (1, total):
                context.progress.count("answering", done, total)
    return {"rows": total, "failed": failed}


def _decide(loaded: LocalModel, planner: Planner, rows: Sequence[InputRow]) -> list[Decision | str]:
    results = loaded.carry_out([planner.plan_or_refuse(row.state) for row in rows])
    return [each.decision if isinstance(each, Decided) else str(each) for each in results]
