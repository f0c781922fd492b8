"""MCP over standard input and output, a message a line."""

import os
import sys
from contextlib import suppress
from typing import BinaryIO

import trio

from ollaya.mcp import protocol
from ollaya.mcp.methods import Methods
from ollaya.mcp.protocol import Batch, Message, Refusal
from ollaya.util import jsontext, limits
from ollaya.util.jsontext import JsonObject


async def serve(methods: Methods) -> None:
    """Answer until the input has ended and every request has its response."""
    # Python's own stdin would be locked at exit by the thread that waits on it.
    source = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    turn = trio.Lock()
    room = trio.Semaphore(protocol.MOST_WAITING)
    version = None

    async def send(message: JsonObject | list[JsonObject]) -> None:
        with trio.CancelScope(shield=True):
            async with turn:
                await trio.to_thread.run_sync(_write, jsontext.compact(message) + b"\n")

    async def notify(notice: JsonObject) -> None:
        with suppress(BrokenPipeError):
            await send(notice)

    async def answer(received: Message | Batch) -> None:
        if isinstance(received, Batch):
            if responses := await methods.handle_batch(received, None, notify):
                await send(responses)
        elif response := await methods.handle(received, None, notify):
            await send(response)
        room.release()

    async with trio.open_nursery() as nursery:
        while True:
            try:
                line = await trio.to_thread.run_sync(_next_line, source, abandon_on_cancel=True)
                if not line:
                    break
                if line.strip() and (received := protocol.parse(line, version)):
                    if isinstance(received, Message) and received.method == "initialize":
                        version = protocol.agreed_version(received)
                    await room.acquire()
                    nursery.start_soon(answer, received)
                    # The request is then known before its cancellation can be read.
                    await trio.lowlevel.checkpoint()
            except Refusal as refusal:
                await send(refusal.to_json())


def _next_line(source: BinaryIO) -> bytes:
    line = source.readline(limits.BODY_BYTES_WITH_IMAGES + 1)
    if len(line) <= limits.BODY_BYTES_WITH_IMAGES:
        return line
    while line and not line.endswith(b"\n"):
        line = source.readline(limits.BODY_BYTES_WITH_IMAGES)
    raise Refusal(
        protocol.INVALID_REQUEST, f"a message has at most {limits.BODY_BYTES_WITH_IMAGES:,} bytes"
    )


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
