"""`eval`, `calibrate` and `teach`. They run models in this process, from this machine's store."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya.cli import figures, flags, labelled
from ollaya.cli.local import check_server_has, local_store
from ollaya.cli.output import Meter, note
from ollaya.core.modes import Overflow, TextMode
from ollaya.sources.create import Changes
from ollaya.store import files
from ollaya.tuning import evaluate as evaluating
from ollaya.tuning import teach as teaching
from ollaya.tuning import temperatures
from ollaya.tuning.dataset import require_options
from ollaya.tuning.outcomes import Asking, ask_stored
from ollaya.tuning.taught_model import Parts
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput
from ollaya.util.validation import validate


def _asking(arguments: Namespace, min_confidence: float | None) -> Asking:
    overflow = arguments.overflow and Overflow(arguments.overflow)
    return Asking(overflow, min_confidence, arguments.text and TextMode(arguments.text))


def evaluate_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    labelled.data_flags(parser)
    flags.overflow(parser)
    flags.text_mode(parser)
    flags.min_confidence(parser)
    parser.add_argument(
        "--precision",
        type=labelled.precision,
        default=0.95,
        metavar="P",
        help="find the confidence that reaches this; default 0.95",
    )
    parser.add_argument(
        "--out-of-scope",
        action="store_true",
        help="a label that is not an option marks a row that the model should decline",
    )
    parser.add_argument(
        "--against", metavar="OTHER", help="compare with another model; needs no labels"
    )
    labelled.report_flag(parser)


def evaluate(arguments: Namespace) -> None:
    labelled.check_output(arguments.report, arguments.data)
    store = local_store(arguments.model, arguments.against)
    models = [labelled.find(store, name) for name in (arguments.model, arguments.against) if name]
    dataset = labelled.read(store, arguments, models[0])
    with Meter() as meter:
        assessment = evaluating.evaluate(
            store,
            models,
            dataset,
            _asking(arguments, arguments.min_confidence),
            precision=arguments.precision,
            out_of_scope=arguments.out_of_scope,
            tick=meter.show,
        )
    tables = figures.evaluation(result := assessment.to_json())
    labelled.write_report(arguments, result["model"], tables, assessment.run.labelled)
    labelled.show(arguments, result, tables)
    labelled.tell(dataset.notes, assessment.warnings)


def calibrate_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    labelled.data_flags(parser)
    flags.overflow(parser)
    flags.text_mode(parser)
    parser.add_argument(
        "-o", "--out", "--output", type=Path, default=Path("calibration.json"), metavar="FILE"
    )


def calibrate(arguments: Namespace) -> None:
    labelled.check_output(arguments.out, arguments.data)
    store = local_store(arguments.model)
    model = labelled.find(store, arguments.model)
    if model.router:
        raise InvalidInput(f"{model.name} is a router; calibrate each of its targets")
    dataset = labelled.read(store, arguments, model)
    require_options(examples := dataset.examples())
    with Meter() as meter:
        asking = _asking(arguments, None)
        run = evaluating.Run(model, ask_stored(store, model, examples, meter.show, asking))
    fitted = temperatures.calibrate(model, run.outcomes)
    files.write_atomically(arguments.out, jsontext.indented(fitted.layer) + b"\n")
    result = {"model": str(model.name), "calibration": fitted.layer, "types": fitted.by_type}
    labelled.show(arguments, result, [figures.calibration(fitted.by_type)])
    unfitted = [
        f"{kind} keeps its temperature: it has fewer than {temperatures.FEWEST_ROWS} labelled rows"
        for kind in fitted.unfitted
    ]
    labelled.tell([*dataset.notes, *unfitted], run.warnings)
    note(
        f"wrote {arguments.out}; use it in a Modelfile, under FROM {model.name}, "
        f"as CALIBRATION {arguments.out}"
    )


def teach_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    labelled.data_flags(parser)
    parser.add_argument(
        "--precision",
        type=labelled.precision,
        metavar="P",
        help="abstain below the confidence at which this share of the answers is right",
    )
    parser.add_argument(
        "--encoder",
        metavar="MODEL",
        help=f"default: {teaching.TEXT_ENCODER}, for English, or {teaching.PHOTO_ENCODER}",
    )
    parser.add_argument(
        "--base", metavar="MODEL", help="learn from this model's answers too, such as duo:en"
    )
    parser.add_argument("--teacher", metavar="MODEL", help="label the rows with this model")
    parser.add_argument(
        "--seed", type=flags.count, default=1, metavar="N", help="for the cross-validation folds"
    )
    flags.text_mode(parser)
    labelled.report_flag(parser)


def teach(arguments: Namespace) -> None:
    labelled.check_output(arguments.report, arguments.data)
    store = local_store(arguments.encoder, arguments.base, arguments.teacher)
    validate({"model": arguments.name}, Changes)
    dataset = labelled.read(store, arguments, None)
    examples = teaching.examples_to_teach(dataset, has_teacher=bool(arguments.teacher))
    labelled.tell(dataset.notes, [])
    encoder = labelled.find(store, arguments.encoder or teaching.default_encoder(examples))
    base, teacher = (n and labelled.find(store, n) for n in (arguments.base, arguments.teacher))
    with Meter() as meter:
        taught = teaching.teach(
            store,
            arguments.name,
            examples,
            Parts(encoder, base),
            teacher=teacher,
            precision=arguments.precision,
            seed=arguments.seed,
            text=arguments.text and TextMode(arguments.text),
            tick=meter.show,
        )
    verb, result = "replaced" if taught.replaced_another else "made", taught.to_json()
    origin = teaching.describe_rows(taught.rows, teacher)
    copies = f", where {taught.copies} copies of rows count once" if taught.copies else ""
    note(f"{verb} {taught.model}, taught on {origin}; the figures are cross-validated{copies}")
    tables = [figures.lessons(result["questions"], taught.measure)]
    outcomes = {lesson.question.id: lesson.outcomes for lesson in taught.lessons}
    labelled.write_report(arguments, taught.model, tables, outcomes)
    labelled.show(arguments, result, [*tables, *figures.doubtful_labels(result["questions"])])
    labelled.tell([], taught.warnings)
    check_server_has(store, taught.model)
