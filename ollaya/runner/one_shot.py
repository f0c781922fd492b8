"""One-off work in a child process, which takes its memory and its crashes with it."""

import queue
import signal
import subprocess
import threading
from contextlib import suppress
from typing import IO, TypeVar

from ollaya.runner import children
from ollaya.runner.messages import OneShot, codec
from ollaya.store.progress import Progress
from ollaya.util.errors import ModelLoadFailed

Reply = TypeVar("Reply")


class ChildKilled(ModelLoadFailed):
    """Something else killed the child, as the system does when memory runs out."""


def _forward(output: IO[bytes], lines: "queue.SimpleQueue[bytes]") -> None:
    for text in output:
        lines.put(text)
    lines.put(b"")


def run_one_shot(order: OneShot, expected: type[Reply], progress: Progress) -> Reply:
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    pipe = subprocess.PIPE
    with subprocess.Popen(
        children.COMMAND, stdin=pipe, stdout=pipe, env=children.environment(), bufsize=0
    ) as child:
        assert child.stdin and child.stdout
        reader = threading.Thread(target=_forward, args=(child.stdout, lines), daemon=True)
        reader.start()
        try:
            with suppress(BrokenPipeError):
                child.stdin.write(codec.encode(order))
            while True:
                progress.check()
                with suppress(queue.Empty):
                    if not (text := lines.get(timeout=0.1)).endswith(b"\n"):
                        failure = (
                            ChildKilled if child.wait() == -signal.SIGKILL else ModelLoadFailed
                        )
                        raise failure(
                            f"the {type(order).__name__} process {children.ending(child.wait())}"
                        )
                    if isinstance(reply := children.read_reply(codec, text), expected):
                        return reply
        finally:
            child.kill()
            reader.join()
