"""How a long change to the store reports itself, and learns that it should stop."""

import threading
import time
from collections.abc import Callable

from ollaya.store.manifest import Layer
from ollaya.util.errors import Abandoned
from ollaya.util.jsontext import JsonObject

# Told what is being done, how many rows are done, and of how many.
OnCount = Callable[[str, int, int], None]

_LONG_WAIT_SECONDS = 2


class Progress:
    """Reports long work, a line of the API's stream at a time, and tells it when to stop."""

    def __init__(
        self, report: Callable[[JsonObject], None] = lambda _: None, on_count: OnCount | None = None
    ) -> None:
        self._report = report
        self._on_count = on_count or (lambda doing, done, total: None)
        self._abandoned = threading.Event()
        self.checked_at = time.monotonic()

    def status(self, text: str) -> None:
        self.check()
        self._report({"status": text})

    def warn(self, text: str) -> None:
        self.check()
        self._report({"status": text, "warning": True})

    def count(self, doing: str, done: int, total: int) -> None:
        """Report how many rows, or other items, are done."""
        self._on_count(doing, done, total)

    def transferred(self, layer: Layer, completed: int) -> None:
        self.check()
        status = f"pulling {layer.hex[:12]}"
        self._report(
            {"status": status, "digest": layer.digest, "total": layer.size, "completed": completed}
        )

    def abandon(self) -> None:
        self._abandoned.set()

    def check(self) -> None:
        self.checked_at = time.monotonic()
        if self._abandoned.is_set():
            raise Abandoned

    def announce_wait(self, seconds: float) -> None:
        """Say that a server asked for a wait, if it is long enough to look like a hang."""
        if seconds >= _LONG_WAIT_SECONDS:
            self.warn(
                f"the server is busy or limits its downloads; trying again in {seconds:.0f} s"
            )

    def pause(self, seconds: float) -> None:
        self.announce_wait(seconds)
        self._abandoned.wait(seconds)
        self.check()
