"""Starting a child process, and reading what it says."""

import logging
import os
import signal
import sys
from pathlib import Path
from typing import BinaryIO

import ollaya
from ollaya.runner.codec import Codec, Failed, Log, Message, Stopped
from ollaya.util.errors import Abandoned, error_from_json

# -P keeps the working folder off the child's path, where a stray numpy.py would be imported.
COMMAND = [sys.executable, "-P", "-m", "ollaya.runner"]

log = logging.getLogger("ollaya")


def environment() -> dict[str, str]:
    variables = {**os.environ, "TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}
    # The daemon's choice. A child is faster on Python's own allocator.
    variables.pop("PYTHONMALLOC", None)
    # llama.cpp's idle OpenMP threads would otherwise spin on cores that another model needs.
    variables.setdefault("GOMP_SPINCOUNT", "10000")
    home = Path(ollaya.__file__).parent.parent
    if home.name not in ("site-packages", "dist-packages"):
        variables["PYTHONPATH"] = os.pathsep.join(
            filter(None, [str(home), os.environ.get("PYTHONPATH")])
        )
    return variables


def read_reply(codec: Codec[Message], line: bytes) -> Message:
    """Return a child's message. Raise if it is a failure, and pass its log on to ours."""
    match reply := codec.decode(line):
        case Log(text):
            log.warning("%s", text)
        case Stopped():
            raise Abandoned
        case Failed(error):
            raise error_from_json(error)
    return reply


def ending(returncode: int | None) -> str:
    if returncode == -9:
        return "was killed, perhaps for lack of memory"
    if returncode and returncode < 0:
        return f"crashed with signal {-returncode}"
    return f"exited with status {returncode}"


def take_output() -> BinaryIO:
    """In a child: return the pipe to its parent, to which nothing else can print from now on."""
    replies = os.fdopen(os.dup(1), "wb")
    # What native libraries print may quote a prompt, and would break the replies.
    discard = os.open(os.devnull, os.O_WRONLY)
    os.dup2(discard, 1)
    os.dup2(discard, 2)
    return replies


def ignore_signals() -> None:
    """In a child: leave it to the parent when work ends, as a service manager signals them all."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
