"""Teaches a model and prints the result, for `teach` and for `label --teach`."""

from collections.abc import Sequence
from pathlib import Path

from ollaya.cli import figures, labelled
from ollaya.cli.local import check_server_has
from ollaya.cli.output import Meter, note
from ollaya.models.model_store import ModelStore
from ollaya.teaching.options import TeachRequest
from ollaya.teaching.summary import TeachSummary
from ollaya.teaching.teach import teach
from ollaya.util.advice import Interface, Message


def teach_and_print(
    store: ModelStore,
    request: TeachRequest,
    output_format: str = "text",
    report: Path | None = None,
) -> None:
    note(f"reading {', '.join(map(str, request.paths))}")
    with Meter() as meter:

        def on_notes(notes: Sequence[Message]) -> None:
            labelled.tell(notes, [])

        summary = teach(store, request, labelled.progress_on(meter), on_notes)
    note(_headline(summary))
    if summary.fast_share:
        note(
            f"{summary.fast_share:.0%} of such rows take the fast path, without running the encoder"
        )
    for name, reason in summary.passed_over.items():
        note(f"passed over {name}: {reason}")
    tables = figures.teaching(summary)
    if len(summary.trials) > 1:
        tables.insert(0, figures.readers(summary.trials, summary.measure))
    if report:
        outcomes = {key: each.outcomes for key, each in summary.questions.items()}
        precision = request.settings.precision
        labelled.write_report(report, summary.model, request.paths, tables, outcomes, precision)
    for key, each in summary.questions.items():
        if each.doubtful_labels:
            tables.append(figures.doubtful_labels(key, each.doubtful_labels))
    if summary.added:
        tables += figures.addition(summary.added)
    labelled.show(output_format, summary.to_json(Interface.COMMAND), tables)
    labelled.tell(summary.tips, summary.warnings)
    if summary.previous:
        more = "" if request.add else "; to keep a model's rows and add to them, teach with --add"
        note(f"to go back to the earlier model: ollaya cp {summary.previous} {summary.model}{more}")
    check_server_has(store, summary.model)


def _headline(summary: TeachSummary) -> str:
    verb = "replaced" if summary.previous else "made"
    text = f"{verb} {summary.model}, taught on {summary.origin}"
    if not summary.questions:
        return text
    text += "; the figures are cross-validated"
    if any(each.leaves_out_chosen_rows for each in summary.questions.values()):
        text += " on the rows that were not chosen for being hard"
    if summary.copies:
        text += f", where {summary.copies} copies of rows count once"
    if summary.near_copies:
        text += f", and near-copies ({summary.near_copies}) are left out together"
    return text
