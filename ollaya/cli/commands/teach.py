"""`ollaya teach`: makes a model from labelled rows, in this process.

The work is in `teaching/teach.py`.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ollaya.cli import flags, labelled
from ollaya.cli.local import local_store
from ollaya.cli.teaching import teach_and_print
from ollaya.core.modes import TextMode
from ollaya.datasets.rows import RowFile
from ollaya.teaching.options import TeachRequest
from ollaya.teaching.settings import TEXT_ENCODER, TeachSettings

EXAMPLE = "ollaya teach tickets tickets.csv --column text --label team"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME")
    labelled.data_flags(parser, is_optional=True)
    parser.add_argument(
        "--unlabelled", type=Path, metavar="FILE", help="learn from these rows too, without labels"
    )
    parser.add_argument(
        "--add", action="store_true", help="keep the model's rows and settings, and add these"
    )
    parser.add_argument(
        "--precision",
        type=labelled.precision,
        metavar="P",
        help="abstain below the confidence at which this share of the answers is right",
    )
    parser.add_argument(
        "--encoder",
        metavar="MODEL",
        help=f"use this alone, such as {TEXT_ENCODER}; by default teach chooses its readers",
    )
    parser.add_argument(
        "--base", metavar="MODEL", help="start from this model's answers, such as duo:en"
    )
    parser.add_argument("--teacher", metavar="MODEL", help="label the rows with this model")
    parser.add_argument(
        "--seed", type=flags.count, metavar="N", help="for the cross-validation folds"
    )
    flags.text_mode(parser)
    labelled.report_flag(parser)


def run(arguments: Namespace) -> None:
    labelled.check_output(arguments.report, arguments.data)
    store = local_store(arguments.encoder, arguments.base, arguments.teacher)
    request = TeachRequest(
        name=arguments.name,
        settings=TeachSettings(
            columns=arguments.column,
            labels=arguments.label,
            encoder=arguments.encoder,
            base=arguments.base,
            precision=arguments.precision,
            seed=arguments.seed,
            text=arguments.text and TextMode(arguments.text),
            teacher=arguments.teacher,
        ),
        add=arguments.add,
        labelled=list(map(RowFile, arguments.data)),
        unlabelled=arguments.unlabelled and RowFile(arguments.unlabelled),
        questions=labelled.questions_of(store, arguments),
        encoding=arguments.encoding,
    )
    teach_and_print(store, request, arguments.format, arguments.report)
