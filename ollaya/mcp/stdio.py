"""MCP over standard input and output, a message a line."""

import os
import sys
from contextlib import suppress
from typing import BinaryIO

import trio

from ollaya.mcp import protocol
from ollaya.mcp.methods import Methods
from ollaya.mcp.protocol import Message, Refusal
from ollaya.util import jsontext, limits
from ollaya.util.jsontext import JsonObject

# What a script that pipes its requests in is still waiting for when its input ends.
_LAST_SECONDS = 10


async def serve(methods: Methods) -> None:
    # Python's own stdin would be locked at exit by the thread that waits on it.
    source, turn = os.fdopen(os.dup(sys.stdin.fileno()), "rb"), trio.Lock()

    async def send(message: JsonObject) -> None:
        with trio.CancelScope(shield=True), suppress(BrokenPipeError):
            async with turn:
                await trio.to_thread.run_sync(_write, jsontext.compact(message) + b"\n")

    async def answer(message: Message) -> None:
        if response := await methods.handle(message, None, send):
            await send(response)

    async with trio.open_nursery() as nursery:
        while True:
            try:
                line = await trio.to_thread.run_sync(_next_line, source, abandon_on_cancel=True)
                if not line:
                    break
                if line.strip() and (message := protocol.parse(line)):
                    nursery.start_soon(answer, message)
                    # The request is then known before its cancellation can be read.
                    await trio.lowlevel.checkpoint()
            except Refusal as refusal:
                await send(refusal.to_json())
        nursery.cancel_scope.relative_deadline = _LAST_SECONDS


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
