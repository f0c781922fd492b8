"""`ollaya run` as a process whose pipes stay open."""

import json
import os
import select
import subprocess

from tests.support.servers import OLLAYA, environment


def rows_in(path):
    """The whole rows of a file of JSON Lines, which may be being written."""
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return list(map(json.loads, lines))


class LiveRun:
    def __init__(self, server, folder, *arguments):
        self._said = folder / f"said-{os.urandom(4).hex()}.txt"
        self._unread = b""
        with self._said.open("wb") as said:
            self.process = subprocess.Popen(
                [*OLLAYA, "run", *map(str, arguments)],
                env=environment(server.home, host=server.url),
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=said,
            )

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.process.kill()
        self.process.__exit__(*failure)

    @property
    def said(self):
        return self._said.read_text()

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def read(self):
        while b"\n" not in self._unread:
            assert select.select([self.process.stdout], [], [], 60)[0], self.said
            chunk = os.read(self.process.stdout.fileno(), 65_536)
            assert chunk, self.said
            self._unread += chunk
        line, _, self._unread = self._unread.partition(b"\n")
        return line

    def ask(self, data):
        self.send(data)
        return self.read()

    def finish(self):
        self.process.stdin.close()
        return self.process.wait(60)
