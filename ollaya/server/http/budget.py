"""What the bodies of all open requests share: memory, and one thread to be parsed in."""

import gc

import trio

from ollaya.util import machine

_WORTH_TIDYING_BYTES = 256 * 1024
_SETTLING_SECONDS = 1


class BodyBudget:
    """Counts the bytes that all requests hold, and lets one large body be parsed at a time."""

    def __init__(self) -> None:
        self.held = 0
        self.parser = trio.CapacityLimiter(1)
        # Since memory was last tidied: the most that was held, and the bytes that came in all.
        self._peak = self._passed = 0
        self._worth_tidying = trio.Event()

    def add(self, size: int) -> None:
        self.held += size
        self._peak = max(self._peak, self.held)
        self._passed = self._passed + max(0, size)
        if size < 0 and self._passed > _WORTH_TIDYING_BYTES:
            self._worth_tidying.set()

    async def tidy_after_bursts(self) -> None:
        """Give freed memory back to the system, when large bodies have left or traffic pauses."""
        while True:
            await self._worth_tidying.wait()
            self._worth_tidying = trio.Event()
            before = self._passed
            await trio.sleep(_SETTLING_SECONDS)
            large_ones_left = self._peak - self.held > max(_WORTH_TIDYING_BYTES, self.held)
            if large_ones_left or self._passed == before:
                self._peak = self._passed = self.held
                gc.collect()
                machine.return_freed_memory()
