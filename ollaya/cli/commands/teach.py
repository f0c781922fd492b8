"""`ollaya teach`: makes a model from labelled rows, in this process."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from ollaya.cli import figures, flags, labelled
from ollaya.cli.inputs import given_questions
from ollaya.cli.local import check_server_has, local_store
from ollaya.cli.output import Meter, note
from ollaya.core.modes import TextMode
from ollaya.teaching import teach as teaching
from ollaya.teaching.encoders import PHOTO_ENCODER, TEXT_ENCODER
from ollaya.teaching.options import Lesson
from ollaya.teaching.summary import Taught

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
        help=f"default: {TEXT_ENCODER}, for English, or {PHOTO_ENCODER}",
    )
    parser.add_argument(
        "--base", metavar="MODEL", help="learn from this model's answers too, such as duo:en"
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
    lesson = Lesson(
        name=arguments.name,
        data=arguments.data or None,
        unlabelled=arguments.unlabelled,
        add=arguments.add,
        columns=arguments.column,
        labels=arguments.label,
        questions=given_questions(arguments),
        preset=arguments.preset,
        encoding=arguments.encoding,
        encoder=arguments.encoder,
        base=arguments.base,
        teacher=arguments.teacher,
        precision=arguments.precision,
        seed=arguments.seed,
        text=arguments.text and TextMode(arguments.text),
    )
    note(f"reading {', '.join(map(str, filter(None, [*arguments.data, arguments.unlabelled])))}")
    with Meter() as meter:
        taught = teaching.teach(
            store,
            lesson,
            partial(labelled.find, store),
            meter.show,
            partial(labelled.tell, warnings=[]),
        )
    note(_summary(taught))
    if taught.quick_share:
        note(
            f"{taught.quick_share:.0%} of such rows take the quick way, without running the encoder"
        )
    else:
        note("no rows take the quick way: every state will run through the encoder")
    result, tables = taught.to_json(), []
    if result["questions"]:
        tables = [figures.fitted_questions(result["questions"], taught.measure)]
        tables += figures.classes(result["questions"])
    outcomes = {
        each.question.id: each.ordinary_outcomes
        for each in taught.fitted_questions
        if each.ordinary_outcomes
    }
    labelled.write_report(arguments, taught.model, tables, outcomes)
    tables += figures.doubtful_labels(result["questions"])
    labelled.show(arguments, result, [*tables, *figures.additions(taught.added)])
    labelled.tell([], taught.warnings)
    if taught.previous:
        more = "" if arguments.add else "; to keep a model's rows and add to them, teach with --add"
        note(f"to go back to the earlier model: ollaya cp {taught.previous} {taught.model}{more}")
    check_server_has(store, taught.model)


def _summary(taught: Taught) -> str:
    text = f"{'replaced' if taught.previous else 'made'} {taught.model}, taught on {taught.origin}"
    if not (measured := [each for each in taught.fitted_questions if each.ordinary_outcomes]):
        return text
    text += "; the figures are cross-validated"
    if any(len(each.ordinary_outcomes) < len(each.outcomes) for each in measured):
        text += " on the rows that were not chosen for being hard"
    if taught.copies:
        text += f", where {taught.copies} copies of rows count once"
    if taught.near_copies:
        text += f", and near-copies ({taught.near_copies}) are left out together"
    return text
