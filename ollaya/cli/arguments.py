"""Every command and flag."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

Parser = argparse.ArgumentParser


class _OneLineErrors(Parser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}; see `{self.prog} --help`\n")


class _InOrder(argparse.Action):
    """`--choice` and `--level` belong to the `--ask` before them, so their order is kept."""

    def __call__(
        self,
        parser: Parser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        namespace.asked = [*namespace.asked, (self.option_strings[0], values)]


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError("expected a whole number from 1")
    return int(text)


def _model(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL")


def _format(parser: Parser) -> None:
    parser.add_argument("--format", choices=("text", "json"), default="text", type=str.lower)


def _questions(parser: Parser) -> Any:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--preset", metavar="NAME", help="a built-in or custom set of questions")
    group.add_argument(
        "--questions", metavar="JSON", help="inline JSON, a file, @file, or @- for standard input"
    )
    return group


def _run(parser: Parser) -> None:
    _model(parser)
    parser.add_argument("state", nargs="*", metavar="STATE", help="else piped input, else a prompt")
    parser.set_defaults(asked=[])
    ordered: dict[str, Any] = {"action": _InOrder, "dest": "asked", "default": []}
    _questions(parser).add_argument(
        "--ask", metavar="TEXT", help="a yes/no question; repeatable", **ordered
    )
    parser.add_argument(
        "--choice", metavar="LABEL[=DESCRIPTION]", help="an option of the last --ask", **ordered
    )
    parser.add_argument(
        "--level", metavar="TEXT", help="a level of the last --ask, lowest first", **ordered
    )
    parser.add_argument(
        "--image", action="append", default=[], type=Path, metavar="FILE", help="a PNG; repeatable"
    )
    parser.add_argument("--state-json", action="store_true", help="the state must be JSON")
    parser.add_argument(
        "--keepalive", metavar="DURATION", help="how long the model stays loaded, such as 10m"
    )
    parser.add_argument(
        "--verbose", action="store_true", help="show every probability, the route and timings"
    )
    _format(parser)
    files = parser.add_argument_group("whole files")
    files.add_argument(
        "--input", type=Path, metavar="FILE", help="CSV or JSON Lines, a state a row"
    )
    files.add_argument(
        "--output", type=Path, metavar="FILE", help="the same rows with their answers; resumes"
    )
    files.add_argument(
        "--column", metavar="NAME", help="the column that holds the text; else the whole row"
    )
    files.add_argument("--limit", type=_count, metavar="N", help="stop after the first N rows")


def _serve(parser: Parser) -> None:
    parser.epilog = "Settings are environment variables, such as OLLAYA_HOST and OLLAYA_MODELS."
    parser.add_argument(
        "--script", type=Path, metavar="FILE", help="also serve the test double `scripted`"
    )


def _pull(parser: Parser) -> None:
    _model(parser)
    parser.add_argument(
        "--insecure", action="store_true", help="no effect: put http:// in the name instead"
    )


def _show(parser: Parser) -> None:
    _model(parser)
    group = parser.add_mutually_exclusive_group()
    for part in "questions", "license", "modelfile", "parameters":
        group.add_argument(
            f"--{part}", action="store_const", const=part, dest="part", help="print only that"
        )
    _format(parser)


def _stop(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?")


def _remove(parser: Parser) -> None:
    parser.add_argument("models", metavar="MODEL", nargs="+")


def _copy(parser: Parser) -> None:
    parser.add_argument("source", metavar="SOURCE")
    parser.add_argument("destination", metavar="DESTINATION")


def _create(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME")
    parser.add_argument(
        "-f", "--file", type=Path, default=Path("Modelfile"), help="default: Modelfile"
    )


def _preset(parser: Parser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    listing = commands.add_parser("list", aliases=["ls"], help="list presets")
    show = commands.add_parser("show", help="print a preset's questions")
    create = commands.add_parser("create", help="save questions under a name")
    remove = commands.add_parser("rm", help="remove presets")
    for command, function in (
        (listing, "list_all"),
        (show, "show"),
        (create, "create"),
        (remove, "remove"),
    ):
        command.set_defaults(command=f"presets:{function}")
    _format(listing)
    show.add_argument("name", metavar="NAME")
    create.add_argument("name", metavar="NAME")
    create.add_argument("--questions", required=True, metavar="JSON", help="as for `ollaya run`")
    create.add_argument("--description", metavar="TEXT")
    remove.add_argument("names", metavar="NAME", nargs="+")


def _export(parser: Parser) -> None:
    _model(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")


def _import(parser: Parser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def _bench(parser: Parser) -> None:
    parser.set_defaults(asked=[], image=[], keepalive="5m")
    _model(parser)
    _questions(parser)
    parser.add_argument(
        "--runs", type=_count, default=10, metavar="N", help="timed requests a state; default 10"
    )
    _format(parser)


def _labelled_data(parser: Parser) -> None:
    parser.add_argument(
        "data",
        type=Path,
        metavar="DATA",
        help="labelled JSON Lines, or a CSV with a column per question",
    )
    _questions(parser)
    parser.add_argument(
        "--column", metavar="NAME", help="the column that holds the text; else all but the labels"
    )
    _format(parser)


def _eval(parser: Parser) -> None:
    _model(parser)
    _labelled_data(parser)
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


def _calibrate(parser: Parser) -> None:
    _model(parser)
    _labelled_data(parser)
    parser.add_argument(
        "-o", "--out", "--output", type=Path, default=Path("calibration.json"), metavar="FILE"
    )


def _teach(parser: Parser) -> None:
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
        "--seed", type=_count, default=1, metavar="N", help="for the cross-validation folds"
    )


def _nothing(parser: Parser) -> None:
    """The command has no arguments."""


COMMANDS: dict[str, tuple[str, Callable[[Parser], None], str]] = {
    "run": ("run:run", _run, "answer questions about a state or a whole file"),
    "serve": ("service:serve", _serve, "start the server"),
    "stop": ("service:stop", _stop, "unload a model; without one, stop the server"),
    "pull": ("models:pull", _pull, "download a model"),
    "list": ("inspect:list_all", _format, "list models (also: ls)"),
    "ps": ("inspect:running", _format, "list loaded models"),
    "show": ("inspect:show", _show, "describe a model"),
    "create": ("create:create", _create, "make a model from a Modelfile"),
    "cp": ("models:copy", _copy, "copy a model"),
    "rm": ("models:remove", _remove, "remove models"),
    "preset": ("presets:list_all", _preset, "manage named sets of questions"),
    "eval": ("tuning:evaluate", _eval, "measure a model on your data"),
    "calibrate": ("tuning:calibrate", _calibrate, "fit a model's temperatures to your data"),
    "teach": ("tuning:teach", _teach, "make a tiny model for your own questions"),
    "bench": ("bench:bench", _bench, "measure latency, load time and memory here"),
    "export": ("upkeep:export", _export, "write a model to one file"),
    "import": ("upkeep:import_archive", _import, "install an exported file"),
    "verify": ("upkeep:verify", _nothing, "re-hash the store"),
    "prune": ("upkeep:prune", _nothing, "clear partial downloads and stale caches"),
}


def command_parser(name: str) -> Parser:
    function, add_arguments, summary = COMMANDS[name]
    parser = _OneLineErrors(prog=f"ollaya {name}", description=summary)
    parser.set_defaults(command=function)
    add_arguments(parser)
    return parser


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    name = argv[0] if argv else "--help"
    name = "list" if name == "ls" else name
    if name in COMMANDS:
        parser = command_parser(name)
        # A state's words may come after the flags.
        return (parser.parse_intermixed_args if name == "run" else parser.parse_args)(argv[1:])
    listing = "\n".join(
        f"  {command:<11}{summary}" for command, (_, _, summary) in COMMANDS.items()
    )
    parser = _OneLineErrors(
        prog="ollaya",
        usage="ollaya COMMAND ...",
        description=f"Run decision models locally.\n\ncommands:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "-v",
        "--version",
        action="store_const",
        const="service:version",
        dest="command",
        help="print the version",
    )
    if name != "help" and not name.startswith("-"):
        parser.error(f"there is no command {name!r}")
    arguments = parser.parse_args(["--help" if name == "help" else name])
    return arguments if arguments.command else parser.error("give a command")
