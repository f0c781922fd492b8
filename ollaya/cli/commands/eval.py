"""`ollaya eval`: measures a model on labelled rows, in this process."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import figures, flags, labelled
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter
from ollaya.evaluation import evaluate as evaluating

EXAMPLE = "ollaya eval duo:en tickets.csv --column text --label team"


def add_flags(parser: ArgumentParser) -> None:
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


def run(arguments: Namespace) -> None:
    labelled.check_output(arguments.report, arguments.data)
    store = local_store(arguments.model, arguments.against)
    models = [labelled.find(store, name) for name in (arguments.model, arguments.against) if name]
    dataset = labelled.read(store, arguments, models[0])
    with Meter() as meter:
        assessment = evaluating.evaluate(
            store,
            models,
            dataset,
            labelled.eval_options(arguments, arguments.min_confidence),
            precision=arguments.precision,
            out_of_scope=arguments.out_of_scope,
            on_progress=meter.show,
        )
    tables = figures.evaluation(result := assessment.to_json())
    labelled.write_report(arguments, result["model"], tables, assessment.run.labelled)
    labelled.show(arguments, result, tables)
    labelled.tell(dataset.notes, [*dataset.warnings, *assessment.warnings])
