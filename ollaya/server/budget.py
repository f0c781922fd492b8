"""What the bodies of all open requests share: memory, and one thread to be parsed in."""

import gc

import trio

from ollaya import machine

_BURST_BYTES = 256 * 1024
_SETTLING_SECONDS = 1


class BodyBudget:
    def __init__(self) -> None:
        self.held = self._peak = 0
        self.parser = trio.CapacityLimiter(1)
        self._burst_passed = trio.Event()

    def add(self, size: int) -> None:
        self.held += size
        self._peak = max(self._peak, self.held)
        if self._peak > _BURST_BYTES and self.held < self._peak / 4:
            self._peak = self.held
            self._burst_passed.set()

    async def tidy_after_bursts(self) -> None:
        """Gives the memory of large requests back to the system, once their tasks have ended."""
        while True:
            await self._burst_passed.wait()
            self._burst_passed = trio.Event()
            await trio.sleep(_SETTLING_SECONDS)
            gc.collect()
            machine.return_freed_memory()
