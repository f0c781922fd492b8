"""`ollaya run`: one state, a prompt, or a whole file."""

import fcntl
import sys
import termios
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from ollaya.cli import flags
from ollaya.cli.expecting import Unexpected, read_expectations, unmet_expectations
from ollaya.cli.output import note
from ollaya.cli.run_context import RunContext
from ollaya.core.modes import TextMode
from ollaya.core.results import Decision
from ollaya.util.errors import BadFlags, InvalidInput
from ollaya.util.textfiles import piped_text

EXAMPLE = 'ollaya run duo:en --preset triage "I was charged twice. Please refund me."'
_DATA_SUFFIXES = (
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".txt",
    ".eml",
    ".mbox",
    ".xlsx",
    ".jpg",
    ".jpeg",
    ".png",
)


def add_flags(parser: ArgumentParser) -> None:
    flags.model(parser)
    parser.add_argument("state", nargs="*", metavar="STATE", help="else piped input, else a prompt")
    flags.asked_questions(parser)
    flags.images(parser)
    parser.add_argument("--state-json", action="store_true", help="the state must be JSON")
    parser.add_argument(
        "--keepalive",
        type=flags.duration,
        metavar="DURATION",
        help="how long the model stays loaded, such as 10m",
    )
    parser.add_argument(
        "--verbose", action="store_true", help="show every probability, the route and timings"
    )
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="ID=ANSWER",
        help="exit with 3 if that question has another answer, or abstains; repeatable",
    )
    flags.overflow(parser)
    flags.text_mode(parser)
    flags.min_confidence(parser)
    flags.output_format(parser)
    files = parser.add_argument_group("whole files")
    files.add_argument(
        "--input",
        type=Path,
        metavar="FILE",
        help="CSV, JSON or lines of text; a mailbox; a folder of photos or mails; or -",
    )
    files.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="the same rows with their answers; resumes; default: standard output",
    )
    files.add_argument(
        "--lines", action="store_true", help="a state a line, from standard input by default"
    )
    files.add_argument(
        "--follow", action="store_true", help="keep reading a file or a folder as it grows"
    )
    flags.columns(files, "the whole row")
    flags.encoding(files)
    files.add_argument("--limit", type=flags.count, metavar="N", help="stop after the first N rows")


def run(arguments: Namespace) -> None:
    if arguments.lines:
        arguments.input = arguments.input or Path("-")
    _check_flags(arguments)
    context = RunContext(arguments)
    if arguments.input:
        from ollaya.cli.files.whole_files import answer_file

        arguments.output = arguments.output or Path("-")
        answer_file(context, arguments)
        return
    context.choose_questions()
    expected = read_expectations(arguments.expect, context.all_questions)
    if arguments.state:
        if arguments.questions != "@-" and _has_piped_input():
            note("Warning: the state is the words given, and the piped input was not read")
        decision = context.answer(" ".join(arguments.state))
    elif not sys.stdin.isatty():
        decision = _answer_piped(context, arguments)
    elif arguments.image or arguments.expect:
        decision = context.answer(_required("", arguments))
    else:
        from ollaya.cli.prompt import run_prompt

        run_prompt(context)
        return
    if unmet := list(unmet_expectations(expected, decision.answers)):
        raise Unexpected("; ".join(unmet))


def _answer_piped(context: RunContext, arguments: Namespace) -> Decision:
    from ollaya.tables import mails

    data = sys.stdin.buffer.read()
    if arguments.text != TextMode.RAW and mails.is_mail(data):
        note("read the mail's subject, sender and text; --text raw reads all of it as it is")
        return context.answer_state(mails.fields(data, "standard input"))
    return context.answer(_required(piped_text(data).strip(), arguments))


def _required(text: str, arguments: Namespace) -> str:
    if not (text or arguments.image):
        raise InvalidInput("there is no state; give it after the model's name, or pipe it in")
    return text


def _has_piped_input() -> bool:
    """Whether input is waiting. It is not read, as it may be a loop's next lines."""
    with suppress(OSError):
        if not sys.stdin.isatty():
            waiting = fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4))
            return any(waiting)
    return False


def _names_a_file(word: str) -> bool:
    """Whether the word looks like a file's name. A plain word is a state even if a file has it."""
    path = Path(word)
    if " " not in word and "://" not in word and path.suffix.lower() in _DATA_SUFFIXES:
        return True
    with suppress(OSError):
        return bool(path.suffix or "/" in word) and path.exists()
    return False


def _check_flags(arguments: Namespace) -> None:
    if arguments.state and not arguments.input and all(map(_names_a_file, arguments.state)):
        raise BadFlags(
            "the state is a file's name, and the file would not be read; use --input FILE "
            "--output FILE for its rows, --image FILE for a photo, or pipe a text in with < FILE"
        )
    if arguments.input and arguments.state:
        raise BadFlags("give either a state or --input or --lines, not both")
    if arguments.lines and arguments.column:
        raise BadFlags("with --lines a whole line is the state, so there is no --column")
    if arguments.follow and not arguments.input:
        raise BadFlags("--follow goes with --input or --lines")
    of_files = arguments.output, arguments.column, arguments.limit, arguments.encoding
    if not arguments.input and any(of_files):
        raise BadFlags("--output, --column, --limit and --encoding go with --input")
    if arguments.input and arguments.expect:
        raise BadFlags("--expect goes with one state, not with --input")
    has_file = arguments.input and str(arguments.input) != "-"
    if arguments.questions == "@-" and not (arguments.state or has_file or arguments.image):
        raise BadFlags(
            "standard input holds the questions, so give the state after the model's name"
        )
