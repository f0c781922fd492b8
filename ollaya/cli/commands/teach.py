"""`ollaya teach`: makes a model from labelled rows, in this process."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import figures, flags, labelled
from ollaya.cli.local import check_server_has, local_store
from ollaya.cli.output import Meter, note
from ollaya.core.modes import TextMode
from ollaya.sources.create import Changes
from ollaya.tuning import teach as teaching
from ollaya.tuning.taught_model import Parts
from ollaya.util.validation import validate

EXAMPLE = "ollaya teach tickets tickets.csv --column text --label team"


def add_flags(parser: ArgumentParser) -> None:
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


def run(arguments: Namespace) -> None:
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
            on_progress=meter.show,
        )
    verb, result = "replaced" if taught.replaced_another else "made", taught.to_json()
    origin = teaching.describe_rows(taught.rows, teacher)
    copies = f", where {taught.copies} copies of rows count once" if taught.copies else ""
    if taught.near_copies:
        copies += f", and near-copies ({taught.near_copies}) are left out together"
    note(f"{verb} {taught.model}, taught on {origin}; the figures are cross-validated{copies}")
    tables = [figures.fitted_questions(result["questions"], taught.measure)]
    tables += figures.classes(result["questions"])
    outcomes = {learnt.question.id: learnt.outcomes for learnt in taught.fitted_questions}
    labelled.write_report(arguments, taught.model, tables, outcomes)
    labelled.show(arguments, result, [*tables, *figures.doubtful_labels(result["questions"])])
    labelled.tell([], taught.warnings)
    check_server_has(store, taught.model)
