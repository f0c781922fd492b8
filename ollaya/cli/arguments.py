"""The list of commands. Only the module of the one that runs is imported."""

import argparse
import keyword
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from ollaya.cli.flags import example
from ollaya.cli.version import print_version

Parser = argparse.ArgumentParser


class _OneLineErrors(Parser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}; see `{self.prog} --help`\n")


COMMANDS: dict[str, str] = {
    "run": "answer questions about a state or a whole file",
    "ui": "open the page for trying, labelling and reviewing in a browser",
    "serve": "start the server",
    "mcp": "serve agents over the Model Context Protocol",
    "stop": "unload a model; without one, stop the server",
    "pull": "download a model",
    "list": "list models (also: ls)",
    "ps": "list loaded models",
    "show": "describe a model",
    "create": "make a model from a Modelfile",
    "cp": "copy a model",
    "rm": "remove models",
    "preset": "manage named sets of questions",
    "eval": "measure a model on your data",
    "calibrate": "fit a model's temperatures to your data",
    "label": "label the rows of a file that would teach most",
    "teach": "make a tiny model for your own questions",
    "bench": "measure latency, load time and memory here",
    "export": "write a model to one file",
    "import": "install an exported file",
    "verify": "re-hash the store",
    "prune": "clear partial downloads and stale caches",
}


def command_parser(name: str) -> Parser:
    module = f"{name}_" if keyword.iskeyword(name) else name
    command = import_module(f"ollaya.cli.commands.{module}")
    parser = _OneLineErrors(
        prog=f"ollaya {name}", description=COMMANDS[name], **example(command.EXAMPLE)
    )
    parser.set_defaults(command=command.run)
    command.add_flags(parser)
    return parser


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    name = argv[0] if argv else "--help"
    name = "list" if name == "ls" else name
    if name in COMMANDS:
        parser = command_parser(name)
        # A state's words, or more files, may come after the flags.
        is_mixed = name in ("run", "eval", "calibrate", "teach")
        return (parser.parse_intermixed_args if is_mixed else parser.parse_args)(argv[1:])
    listing = "\n".join(f"  {command:<11}{summary}" for command, summary in COMMANDS.items())
    parser = _OneLineErrors(
        prog="ollaya",
        usage="ollaya COMMAND ...",
        description=f"Run decision models locally.\n\ncommands:\n{listing}",
        **example('ollaya run duo:en --ask "Is this urgent?" "The site is down."'),
    )
    parser.add_argument(
        "-v",
        "--version",
        action="store_const",
        const=print_version,
        dest="command",
        help="print the version",
    )
    if name != "help" and not name.startswith("-"):
        parser.error(f"there is no command {name!r}")
    arguments = parser.parse_args(["--help" if name == "help" else name])
    return arguments if arguments.command else parser.error("give a command")
