"""`ollaya label`: labels the rows of a file that would teach most."""

import shlex
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from ollaya.cli import flags, labelled
from ollaya.cli.labelling_screen import Screen, progress_lines
from ollaya.cli.local import local_store
from ollaya.cli.output import Meter, note, plain
from ollaya.cli.teaching import teach_and_print
from ollaya.core.modes import TextMode
from ollaya.datasets.rows import RowFile
from ollaya.labeller.labels_file import questions_path
from ollaya.labeller.opening import Task, open_task
from ollaya.labeller.session import Labelling
from ollaya.sources.create import Changes
from ollaya.util.errors import BadFlags
from ollaya.util.phrases import count_of
from ollaya.util.validation import validate

EXAMPLE = "ollaya label inbox.csv --labels labels.csv --column text --questions team.json"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="CSV or JSON Lines, or a folder of photos"
    )
    parser.add_argument(
        "--labels",
        type=Path,
        required=True,
        metavar="LABELS.csv",
        help="keeps the labels; a second start goes on from it",
    )
    flags.columns(parser, "the whole row")
    flags.asked_questions(parser)
    ending = parser.add_mutually_exclusive_group()
    ending.add_argument(
        "--next", type=flags.count, metavar="N", help="ask nothing, and add N rows to fill in"
    )
    ending.add_argument("--teach", metavar="NAME", help="teach this model at the end")
    parser.add_argument("--encoder", metavar="MODEL", help="as for teach")
    parser.add_argument(
        "--seed", type=flags.count, default=1, metavar="N", help="for the random rows"
    )
    flags.encoding(parser)
    flags.text_mode(parser)


def run(arguments: Namespace) -> None:
    if not (arguments.next or (sys.stdin.isatty() and sys.stdout.isatty())):
        raise BadFlags(
            "there is no terminal to ask in; --next 25 adds rows to fill in a spreadsheet"
        )
    if arguments.teach is not None:
        validate({"model": arguments.teach}, Changes)
    store = local_store(arguments.encoder)
    task = Task(
        source=RowFile(arguments.file),
        labels=RowFile(arguments.labels),
        columns=arguments.column,
        questions=labelled.questions_of(store, arguments),
        encoding=arguments.encoding,
        encoder=arguments.encoder,
        text=arguments.text and TextMode(arguments.text),
        seed=arguments.seed,
    )
    note(f"reading {arguments.file}")
    with Meter() as meter:
        opened = open_task(store, task, labelled.progress_on(meter))
    labelling = Labelling(opened)
    labelled.tell(opened.notes, [])
    # BLAS threads spin while they wait, which would hold up the next row.
    with threadpool_limits(1):
        if arguments.next:
            count = labelling.write_next(arguments.next)
            ids = ", ".join(labelling.questions)
            note(f"added {count_of(count, 'row')} to {arguments.labels}; fill in {ids}")
        else:
            labelling.write_next(0)
            with suppress(KeyboardInterrupt):
                Screen(labelling).run()
            print("\n")
            labelled.tell(opened.notes, [])
        estimates = labelling.estimates()
    for line in progress_lines(estimates):
        print(plain(line))
    has_labels = arguments.next or any(each.labels for each in estimates.values())
    if arguments.teach:
        teach_and_print(store, task.teach_request(arguments.teach, has_labels=has_labels))
    else:
        print(plain(f"to teach a model: {_teach_command(arguments, has_labels=has_labels)}"))


def _teach_command(arguments: Namespace, *, has_labels: bool) -> str:
    words = ["ollaya", "teach", "NAME", *([arguments.labels] if has_labels else [])]
    words += "--unlabelled", arguments.file, "--questions", questions_path(arguments.labels)
    for column in arguments.column:
        words += "--column", column
    for flag in "encoder", "encoding", "text":
        if value := getattr(arguments, flag):
            words += f"--{flag}", value
    return shlex.join(map(str, words))
