"""`ollaya run --input` for the server: a project's whole file with a model's answers."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from ollaya.core.questions import to_json
from ollaya.core.requests import DecideRequest
from ollaya.core.results import Decision
from ollaya.models import resolve
from ollaya.pipeline.batches import batches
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


def answer_rows(context: Context, order: AnswerRows) -> JsonObject:
    """Write the project's file of answers, and return its `rows` and how many `failed`."""
    project, folder = context.enter(order.project)
    model = resolve.find(context.store, order.model)
    if not model.taught_questions:
        raise InvalidInput(f"{model.name} is not a taught model; teach one from the project")
    questions = model.questions or model.taught_questions
    table = Table(folder.rows, project.text_columns)
    columns, total = survey(table, project.text_columns)
    added = added_columns(to_json(questions), True, (), columns, has_fallback=bool(model.fallback))
    dialect, failed, done = Dialect.of(folder.answers, table), 0, 0
    sheet = AnswerSheet(table, columns, added, dialect)
    rows = (InputRow.of(record, project.text_columns, None) for record in table)
    with (
        closing(LocalModel(context.store, model)) as loaded,
        files.replacing(folder.answers, [folder.path.stat()]) as file,
    ):
        planner = loaded.planner(DecideRequest(model=order.model, questions=questions))
        output = Output(file, dialect, sheet.titles)
        for batch in batches(rows, lambda row: len(str(row.state))):
            for row, result in zip(batch, _results(loaded, planner, batch), strict=True):
                failed += isinstance(result, str)
                sheet.write(output, row.record, row.placed(result))
            context.on_progress("answering", done := done + len(batch), total)
    return {"rows": total, "failed": failed}


def _results(
    loaded: LocalModel, planner: Planner, rows: Sequence[InputRow]
) -> Iterator[Decision | str]:
    """Yield each row's decision, or why it has none."""
    plans = [planner.plan_or_refuse(row.state) for row in rows if not row.problem]
    results = iter(loaded.carry_out(plans))
    for row in rows:
        result = row.problem or next(results)
        yield result.decision if isinstance(result, Decided) else str(result)
