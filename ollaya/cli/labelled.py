"""What `eval`, `calibrate` and `teach` share: labelled files in, and tables of figures out."""

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from ollaya.cli import figures, flags
from ollaya.cli.inputs import given_questions
from ollaya.cli.output import Meter, note, print_json, print_table
from ollaya.core.modes import Overflow, TextMode
from ollaya.core.questions import Questions
from ollaya.datasets.dataset import Dataset
from ollaya.datasets.rows import RowFile
from ollaya.datasets.selection import Selection, checked_questions
from ollaya.evaluation import report
from ollaya.evaluation.outcomes import EvalOptions, Outcome
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store import files
from ollaya.store.progress import Progress
from ollaya.util import userfiles
from ollaya.util.advice import Message
from ollaya.util.errors import BadFlags
from ollaya.util.jsontext import JsonObject


def data_flags(parser: ArgumentParser, *, is_optional: bool = False) -> None:
    parser.add_argument(
        "data",
        type=Path,
        nargs="*" if is_optional else "+",
        metavar="DATA",
        help="labelled CSV or JSON Lines, or a folder of photos or mails for each label",
    )
    flags.columns(parser, "all but the labels")
    parser.add_argument(
        "--label",
        action="append",
        default=[],
        metavar="COLUMN[:TYPE]",
        help="a column of labels; repeatable; stars:score makes ordered levels, "
        "and tags:multi a noul for each tag",
    )
    flags.encoding(parser)
    flags.asked_questions(parser)
    flags.output_format(parser)


def report_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a self-contained page"
    )


def precision(text: str) -> float:
    if not (share := flags.share(text)):
        raise argparse.ArgumentTypeError("expected a share above 0, such as 0.95")
    return share


def progress_on(meter: Meter) -> Progress:
    return Progress(meter.follow, meter.show)


def questions_of(store: ModelStore, arguments: Namespace) -> Questions | None:
    return checked_questions(store, given_questions(arguments), arguments.preset)


def read(store: ModelStore, arguments: Namespace, model: StoredModel | None) -> Dataset:
    """Read the labelled files. The model's questions serve where the flags give none."""
    questions = questions_of(store, arguments)
    selection = Selection.of(arguments.column, arguments.label, questions, model)
    note(f"reading {', '.join(map(str, arguments.data))}")
    return Dataset.of(list(map(RowFile, arguments.data)), selection, arguments.encoding)


def check_output(path: Path | None, data: Sequence[Path]) -> None:
    """Raise if the file could not be written, before the rows are run, which may take an hour."""
    if path and (
        path.is_dir()
        or path.resolve() in [each.resolve() for each in data]
        or not path.absolute().parent.is_dir()
    ):
        raise BadFlags(f"cannot write {path}; name a new file in a folder that exists")


def write_report(
    path: Path,
    model: str,
    data: Sequence[Path],
    tables: Sequence[figures.Rows],
    outcomes: Mapping[str, Sequence[Outcome]],
    precision: float | None,
) -> None:
    title = f"{model} on {', '.join(each.name for each in data)}"
    page = report.page(title, tables, outcomes, precision or 0.95)
    write_output(path, page.encode(errors="replace"), data)
    note(f"wrote {path}")


def write_output(path: Path, data: bytes, quoted: Sequence[Path] = ()) -> None:
    """Write a whole file, which is no more readable than the files that it quotes."""
    if userfiles.is_stream(path):
        with path.open("ab") as stream:
            stream.write(data)
        return
    with files.replacing(path, [each.stat() for each in quoted]) as file:
        file.write(data)


def show(output_format: str, result: JsonObject, tables: Sequence[figures.Rows]) -> None:
    if output_format == "json":
        print_json(result)
        return
    for index, table in enumerate(tables):
        if index > 0:
            print()
        print_table(table)


def tell(notes: Sequence[Message], warnings: Sequence[Message]) -> None:
    for text in *notes, *(f"Warning: {warning}" for warning in warnings):
        note(str(text))


def eval_options(arguments: Namespace, min_confidence: float | None) -> EvalOptions:
    overflow = arguments.overflow and Overflow(arguments.overflow)
    return EvalOptions(overflow, min_confidence, arguments.text and TextMode(arguments.text))
