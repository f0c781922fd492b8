"""Runs a command, and turns any failure into one line and an exit status."""

import os
import sys
import warnings
from collections.abc import Sequence

from ollaya.cli.arguments import parse_arguments
from ollaya.cli.expecting import Unexpected
from ollaya.cli.output import note
from ollaya.util.errors import BadFlags, OllayaError


def main(argv: Sequence[str] | None = None) -> int:
    _open_closed_streams()
    # What Pillow and pypng warn of is either refused with a message of ours, or harmless.
    warnings.filterwarnings("ignore", module=r"PIL\.|png$")
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else list(argv))
        if argv is None and sys.argv[1] == "serve":
            _restart_on_the_system_allocator()
        arguments.command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted.
        return 141
    except Unexpected as unmet:
        note(str(unmet))
        return 3
    except (OllayaError, OSError) as error:
        note(f"Error: {error}")
        return 2 if isinstance(error, BadFlags) else 1
    except MemoryError:
        note("Error: out of memory; give it fewer rows, or more memory")
        return 1
    except KeyboardInterrupt:
        note("")
        return 130
    finally:
        _drop_unwritable_output()
    return 0


def _open_closed_streams() -> None:
    """Point any closed standard stream at the null device.

    Python leaves a closed one as None, and the next file to be opened would take its number.
    """
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode))


def _drop_unwritable_output() -> None:
    """Discard output that cannot be written, or Python would complain again when it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _restart_on_the_system_allocator() -> None:
    """Start this process again with `malloc` as its allocator.

    With Python's own, one small object pins a megabyte, so a server never shrinks again.
    """
    if "PYTHONMALLOC" not in os.environ:
        command = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, command, {**os.environ, "PYTHONMALLOC": "malloc"})
