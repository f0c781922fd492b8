"""Remembers that a remote model is down, so that a cascade does not wait for it every time."""

import threading
import time

from ollaya.util.errors import RemoteError

_FIRST_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 60.0


class Outage:
    """One remote model's latest failure, until it answers again."""

    def __init__(self) -> None:
        self.failure: RemoteError | None = None
        self._lock = threading.Lock()
        self._pause = _FIRST_PAUSE_SECONDS
        self._next_try = 0.0

    def failure_that_stands(self) -> RemoteError | None:
        """Return the failure, but None to one caller after each pause, who should try again."""
        with self._lock:
            if not self.failure or time.monotonic() < self._next_try:
                return self.failure
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            self._next_try = time.monotonic() + self._pause
            return None

    def begin(self, failure: RemoteError) -> None:
        with self._lock:
            self.failure = failure
            self._next_try = time.monotonic() + self._pause

    def end(self) -> None:
        with self._lock:
            self.failure = None
            self._pause = _FIRST_PAUSE_SECONDS
