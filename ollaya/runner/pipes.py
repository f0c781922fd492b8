"""The daemon's end of the pipes to a child that speaks in lines."""

import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Generic

import trio

from ollaya.runner import children
from ollaya.runner.codec import Codec, Message
from ollaya.util.errors import ModelLoadFailed


class Ended(Exception):
    """The child has closed its pipes."""


class Pipes(Generic[Message]):
    """A child process, with what has arrived from it."""

    def __init__(self, process: trio.Process, codec: Codec[Message]) -> None:
        self.process = process
        self._codec = codec
        self._received = bytearray()

    async def send(self, data: bytes) -> None:
        assert self.process.stdin
        try:
            await self.process.stdin.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Ended from None

    async def reply(self) -> Message:
        """Return the child's next message, or raise its failure.

        If cancelled, what has arrived stays for the next call.
        """
        assert self.process.stdout
        while (end := self._received.find(b"\n")) < 0:
            try:
                data = await self.process.stdout.receive_some()
            except trio.ClosedResourceError:
                raise Ended from None
            if not data:
                raise Ended
            self._received += data
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        return children.read_reply(self._codec, line)

    async def kill(self) -> str:
        """End the child if it has not ended, and return how it did, in words."""
        self.process.kill()
        return children.ending(await self.process.wait())


@asynccontextmanager
async def open_child(command: Sequence[str], purpose: str) -> AsyncIterator[trio.Process]:
    """Start a child, which is killed when the block ends."""
    try:
        process = await trio.lowlevel.open_process(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=children.environment()
        )
    except OSError as error:
        raise ModelLoadFailed(f"cannot start a process for {purpose}: {error}") from error
    try:
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            assert process.stdio
            await process.stdio.aclose()
