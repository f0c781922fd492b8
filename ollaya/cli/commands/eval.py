"""`ollaya eval`: measures a model on labelled rows, in this process."""

from argparse import ArgumentParser, Namespace

from ollaya.cli import figures, flags, labelled
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter
from ollaya.evaluation.evaluate import evaluate
from ollaya.pipeline.local import find_or_pull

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
    with Meter() as meter:
        progress = labelled.progress_on(meter)
        names = filter(None, [arguments.model, arguments.against])
        models = [find_or_pull(store, name, progress) for name in names]
        dataset = labelled.read(store, arguments, models[0])
        assessment = evaluate(
            store,
            models,
            dataset,
            labelled.eval_options(arguments, arguments.min_confidence),
            precision=arguments.precision,
            out_of_scope=arguments.out_of_scope,
            progress=progress,
        )
    tables = figures.evaluation(assessment)
    if arguments.report:
        model = assessment.figures.model
        outcomes = assessment.outcomes
        labelled.write_report(
            arguments.report, model, arguments.data, tables, outcomes, arguments.precision
        )
    labelled.show(arguments.format, assessment.to_json(), tables)
    labelled.tell(dataset.notes, [*dataset.warnings, *assessment.warnings])
