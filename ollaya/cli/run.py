"""`run`: one state, a prompt, or a whole file."""

import sys
from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ollaya.cli import flags
from ollaya.cli.asker import Asker
from ollaya.errors import InvalidInput
from ollaya.textfiles import read_text


class _InOrder(Action):
    """`--choice` and `--level` belong to the `--ask` before them, so their order is kept."""

    def __call__(
        self,
        parser: ArgumentParser,
        namespace: Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        namespace.asked = [*namespace.asked, (self.option_strings[0], values)]


def run_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    parser.add_argument("state", nargs="*", metavar="STATE", help="else piped input, else a prompt")
    parser.set_defaults(asked=[])
    ordered: dict[str, Any] = {"action": _InOrder, "dest": "asked", "default": []}
    flags.questions(parser).add_argument(
        "--ask", metavar="TEXT", help="a yes/no question; repeatable", **ordered
    )
    parser.add_argument(
        "--choice", metavar="LABEL[=DESCRIPTION]", help="an option of the last --ask", **ordered
    )
    parser.add_argument(
        "--level", metavar="TEXT", help="a level of the last --ask, lowest first", **ordered
    )
    flags.images(parser)
    parser.add_argument("--state-json", action="store_true", help="the state must be JSON")
    parser.add_argument(
        "--keepalive", metavar="DURATION", help="how long the model stays loaded, such as 10m"
    )
    parser.add_argument(
        "--verbose", action="store_true", help="show every probability, the route and timings"
    )
    flags.overflow(parser)
    flags.min_confidence(parser)
    flags.output_format(parser)
    files = parser.add_argument_group("whole files")
    files.add_argument(
        "--input", type=Path, metavar="FILE", help="CSV or JSON Lines, a state a row"
    )
    files.add_argument(
        "--output", type=Path, metavar="FILE", help="the same rows with their answers; resumes"
    )
    flags.columns(files, "the whole row")
    files.add_argument("--limit", type=flags.count, metavar="N", help="stop after the first N rows")


def run(arguments: Namespace) -> None:
    _check_flags(arguments)
    asker = Asker(arguments)
    if arguments.input:
        from ollaya.cli.whole_files import answer_file

        answer_file(asker, arguments)
        return
    asker.choose_questions()
    if arguments.state:
        asker.answer(" ".join(arguments.state))
    elif not sys.stdin.isatty():
        if not (text := read_text(None).strip()) and not arguments.image:
            raise InvalidInput("there is no state; give it after the model's name, or pipe it in")
        asker.answer(text)
    elif arguments.image:
        asker.answer("")
    else:
        from ollaya.cli.prompt import converse

        converse(asker)


def _check_flags(arguments: Namespace) -> None:
    if arguments.input and arguments.state:
        raise InvalidInput("give either a state or --input, not both")
    if arguments.input and not arguments.output:
        raise InvalidInput("--input needs --output, the file to write the answers to")
    if not arguments.input and (arguments.output or arguments.column or arguments.limit):
        raise InvalidInput("--output, --column and --limit go with --input")
    if arguments.questions == "@-" and not (arguments.state or arguments.input):
        raise InvalidInput(
            "standard input holds the questions, so give the state after the model's name"
        )
