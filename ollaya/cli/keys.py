"""Reads single keys from the terminal."""

import codecs
import os
import re
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

ENTER = "\n"
TAB = "\t"
BACKSPACE = "\x7f"
ESCAPE = "\x1b"
END_OF_INPUT = "\x04"
LEFT = "\x1b[D"
RIGHT = "\x1b[C"
_KEY = re.compile(r"\x1b[\[O][0-9;]*.|.", re.DOTALL)
_SAME_AS = {"\r": ENTER, "\b": BACKSPACE, "\x1bOD": LEFT, "\x1bOC": RIGHT}


@contextmanager
def pressed_keys() -> Iterator[Iterator[str]]:
    """Yield the keys as they are pressed, without showing them. Ctrl-C still interrupts."""
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin)
        yield _keys()
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _keys() -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    while data := os.read(sys.stdin.fileno(), 1024):
        for key in _KEY.findall(decoder.decode(data)):
            yield _SAME_AS.get(key, key)
