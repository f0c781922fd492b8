"""`eval`, `calibrate` and `teach`. They run models in this process, from this machine's store."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from attrs import evolve

from ollaya import jsontext
from ollaya.cli import figures, flags
from ollaya.cli.asking import note_state_columns, read_questions
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter, note, print_json, print_table
from ollaya.deciding.local import find_or_pull
from ollaya.decision.questions import Questions
from ollaya.decision.requests import DecideRequest
from ollaya.errors import InvalidInput
from ollaya.jsontext import JsonObject
from ollaya.sources.create import Changes
from ollaya.store import files
from ollaya.store.model import Model
from ollaya.store.presets import Presets
from ollaya.store.progress import Progress
from ollaya.store.store import Store
from ollaya.tables.reading import is_json_lines
from ollaya.tuning import evaluate as evaluating
from ollaya.tuning import report, temperatures
from ollaya.tuning import teach as teaching
from ollaya.tuning.examples import Example, read_examples
from ollaya.tuning.outcomes import ask_stored
from ollaya.validation import validate


def evaluate_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    _labelled_data(parser)
    flags.overflow(parser)
    parser.add_argument(
        "--precision",
        type=float,
        default=0.95,
        metavar="P",
        help="find the confidence that reaches this; default 0.95",
    )
    parser.add_argument(
        "--against", metavar="OTHER", help="compare with another model; needs no labels"
    )
    parser.add_argument(
        "--report", type=Path, metavar="FILE.html", help="write a self-contained page"
    )


def evaluate(arguments: Namespace) -> None:
    if not 0 < arguments.precision <= 1:
        raise InvalidInput("--precision is a share above 0 and at most 1, such as 0.95")
    _check_output(arguments.report, arguments.data)
    store = local_store(arguments.model, arguments.against)
    models = [_find(store, name) for name in (arguments.model, arguments.against) if name]
    examples = _examples(store, arguments, models[0].questions, needs_labels=not arguments.against)
    _warn_if_taught(*models)
    with Meter() as meter:
        assessment = evaluating.evaluate(store, models, examples, arguments.precision, meter.show)
    result, run = assessment.to_json(), assessment.run
    tables = figures.evaluation(result)
    if arguments.report:
        title = f"{run.model} on {arguments.data.name}"
        page = report.page(title, tables, run.labelled, arguments.precision)
        files.write_atomically(arguments.report, page.encode(errors="replace"))
        note(f"wrote {arguments.report}")
    _show(arguments, result, *tables)
    if run.truncated_rows:
        note(f"{run.truncated_rows} states were longer than the model reads, and were cut")


def calibrate_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    _labelled_data(parser)
    flags.overflow(parser)
    parser.add_argument(
        "-o", "--out", "--output", type=Path, default=Path("calibration.json"), metavar="FILE"
    )


def calibrate(arguments: Namespace) -> None:
    _check_output(arguments.out, arguments.data)
    store = local_store(arguments.model)
    model = _find(store, arguments.model)
    if model.router:
        raise InvalidInput(f"{model.name} is a router; calibrate each of its targets")
    examples = _examples(store, arguments, model.questions)
    _warn_if_taught(model)
    with Meter() as meter:
        fitted = temperatures.calibrate(model, ask_stored(store, model, examples, meter.show))
    files.write_atomically(arguments.out, jsontext.indented(fitted.layer) + b"\n")
    _show(
        arguments,
        {"model": str(model.name), "calibration": fitted.layer, "types": fitted.by_type},
        figures.calibration(fitted.by_type),
    )
    for kind in fitted.unfitted:
        note(
            f"{kind} keeps its temperature: "
            f"it has fewer than {temperatures.FEWEST_ROWS} labelled rows"
        )
    note(
        f"wrote {arguments.out}; use it in a Modelfile, under FROM {model.name}, "
        f"as CALIBRATION {arguments.out}"
    )


def teach_flags(parser: ArgumentParser) -> None:
    parser.set_defaults(overflow=None)
    parser.add_argument("name", metavar="NAME")
    _labelled_data(parser)
    parser.add_argument("--teacher", metavar="MODEL", help="label the rows with this model")
    parser.add_argument(
        "--encoder",
        default="minilm:l6-int8",
        metavar="MODEL",
        help="default: minilm:l6-int8, which is for English",
    )
    parser.add_argument(
        "--seed", type=flags.count, default=1, metavar="N", help="for the cross-validation folds"
    )


def teach(arguments: Namespace) -> None:
    store, teacher = local_store(arguments.encoder, arguments.teacher), arguments.teacher
    validate({"model": arguments.name}, Changes)
    examples = _examples(store, arguments, None, needs_labels=not teacher)
    teaching.questions_of(examples)
    encoder = _find(store, arguments.encoder)
    teaching.require_encoder(encoder)
    if teacher:
        _warn_if_taught(_find(store, teacher))
    with Meter() as meter:
        taught = teaching.teach(
            store,
            arguments.name,
            examples,
            encoder=encoder,
            teacher=teacher,
            seed=arguments.seed,
            tick=meter.show,
        )
    verb, result = "replaced" if taught.replaced_another else "made", taught.to_json()
    origin = teaching.describe_rows(taught.rows, teacher)
    note(f"{verb} {taught.model}, taught on {origin}; the figures are cross-validated")
    _show(arguments, result, figures.lessons(result["questions"], taught.measure))
    for warning in taught.warnings:
        note(f"Warning: {warning}")


def _labelled_data(parser: ArgumentParser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="labelled JSON Lines, or a CSV with a column per question",
    )
    flags.questions(parser)
    parser.add_argument(
        "--column", metavar="NAME", help="the column that holds the text; else all but the labels"
    )
    flags.output_format(parser)


def _find(store: Store, name: str) -> Model:
    with Meter() as meter:
        return find_or_pull(store, name, Progress(meter.follow))


def _warn_if_taught(*models: Model) -> None:
    for model in models:
        if model.config.family == "taught":
            note(
                f"{model.name} is a taught model: "
                "its figures on the rows it learnt are far too good"
            )


def _examples(
    store: Store, arguments: Namespace, own: Questions | None, *, needs_labels: bool = True
) -> list[Example]:
    given = {
        "preset": arguments.preset,
        "overflow": arguments.overflow,
        "questions": arguments.questions and read_questions(arguments.questions),
    }
    request = validate({"model": "any", **given}, DecideRequest)
    questions = (
        Presets(store).get(request.preset).questions if request.preset else request.questions
    )
    examples = read_examples(
        arguments.data, questions or own, arguments.column, needs_labels=needs_labels
    )
    state = examples[0].state
    if isinstance(state, dict) and not (arguments.column or is_json_lines(arguments.data)):
        note_state_columns(state)
    asked = {question.id for example in examples for question in example.questions}
    if skipped := [question.id for question in questions or () if question.id not in asked]:
        note(f"left out, as no row has a label for them: {', '.join(skipped)}")
    return [evolve(example, overflow=request.overflow) for example in examples]


def _check_output(path: Path | None, data: Path) -> None:
    """Before the rows are run, which may take an hour."""
    if path and (
        path.is_dir() or path.resolve() == data.resolve() or not path.absolute().parent.is_dir()
    ):
        raise InvalidInput(f"cannot write {path}; name a new file in a folder that exists")


def _show(arguments: Namespace, result: JsonObject, *tables: figures.Rows) -> None:
    if arguments.format == "json":
        print_json(result)
        return
    for place, table in enumerate(tables):
        print(end="\n" * bool(place))
        print_table(table)
