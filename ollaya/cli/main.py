"""Runs a command, and turns any failure into one line and an exit status."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ollaya.cli.arguments import parse_arguments
from ollaya.cli.output import note
from ollaya.errors import OllayaError


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(sys.argv[1:] if argv is None else list(argv))
    module, _, function = arguments.command.partition(":")
    try:
        getattr(import_module(f"ollaya.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted, and Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OllayaError, OSError) as error:
        note(f"Error: {error}")
        return 1
    except KeyboardInterrupt:
        note("")
        return 130
    return 0
