"""Runs a command in a pseudo-terminal."""

import os
import pty
import select
import subprocess
from contextlib import suppress

from tests.support.servers import OLLAYA

CLEAR = "\x1b[H\x1b[J"


class Terminal:
    def __init__(self, arguments, **options):
        self._ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen([*OLLAYA, *map(str, arguments)], **streams, **options)
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def screen(self):
        """Wait for the next whole screen of `ollaya label`, and return it."""
        text = ""
        while not any(
            end in text.rpartition(CLEAR)[2] for end in ("Esc quits", "Find: ", "New label: ")
        ):
            more = self._read()
            assert more, text
            text += more
        return text.rpartition(CLEAR)[2].replace("\r", "")

    def press(self, *keys):
        for key in keys:
            os.write(self._ours, key.encode())
            shown = self.screen()
        return shown

    def finish(self, key):
        """Press a last key, and return all that is printed from then on."""
        os.write(self._ours, key.encode())
        text = "".join(iter(self._read, ""))
        assert self.process.wait() == 0, text
        return text.replace("\r", "")

    def _read(self):
        assert select.select([self._ours], [], [], 300)[0]
        # Linux gives an error where the other end has closed.
        with suppress(OSError):
            return os.read(self._ours, 65536).decode(errors="replace")
        return ""
