"""The list of commands. Each has a function, and beside it one named `..._flags` for its flags."""

import argparse
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

Parser = argparse.ArgumentParser


class _OneLineErrors(Parser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}; see `{self.prog} --help`\n")


COMMANDS: dict[str, tuple[str, str]] = {
    "run": ("run:run", "answer questions about a state or a whole file"),
    "serve": ("service:serve", "start the server"),
    "mcp": ("mcp:mcp", "serve agents over the Model Context Protocol"),
    "stop": ("service:stop", "unload a model; without one, stop the server"),
    "pull": ("models:pull", "download a model"),
    "list": ("inspect:list_all", "list models (also: ls)"),
    "ps": ("inspect:running", "list loaded models"),
    "show": ("inspect:show", "describe a model"),
    "create": ("create:create", "make a model from a Modelfile"),
    "cp": ("models:copy", "copy a model"),
    "rm": ("models:remove", "remove models"),
    "preset": ("presets:list_all", "manage named sets of questions"),
    "eval": ("tuning:evaluate", "measure a model on your data"),
    "calibrate": ("tuning:calibrate", "fit a model's temperatures to your data"),
    "teach": ("tuning:teach", "make a tiny model for your own questions"),
    "bench": ("bench:bench", "measure latency, load time and memory here"),
    "export": ("upkeep:export", "write a model to one file"),
    "import": ("upkeep:import_archive", "install an exported file"),
    "verify": ("upkeep:verify", "re-hash the store"),
    "prune": ("upkeep:prune", "clear partial downloads and stale caches"),
}


def _command(place: str) -> tuple[Callable[[argparse.Namespace], None], Callable[[Parser], None]]:
    """Only the module of the command that runs is imported."""
    module_name, _, function = place.partition(":")
    module = import_module(f"ollaya.cli.{module_name}")
    return getattr(module, function), getattr(module, f"{function}_flags", lambda _: None)


def command_parser(name: str) -> Parser:
    place, summary = COMMANDS[name]
    function, add_flags = _command(place)
    parser = _OneLineErrors(prog=f"ollaya {name}", description=summary)
    parser.set_defaults(command=function)
    add_flags(parser)
    return parser


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    name = argv[0] if argv else "--help"
    name = "list" if name == "ls" else name
    if name in COMMANDS:
        parser = command_parser(name)
        # A state's words, or more files, may come after the flags.
        is_mixed = name in ("run", "eval", "calibrate", "teach")
        return (parser.parse_intermixed_args if is_mixed else parser.parse_args)(argv[1:])
    listing = "\n".join(f"  {command:<11}{summary}" for command, (_, summary) in COMMANDS.items())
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
        const=_command("service:version")[0],
        dest="command",
        help="print the version",
    )
    if name != "help" and not name.startswith("-"):
        parser.error(f"there is no command {name!r}")
    arguments = parser.parse_args(["--help" if name == "help" else name])
    return arguments if arguments.command else parser.error("give a command")
