"""One request and its reply, over ASGI."""

import os
import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, BinaryIO, TypeVar
from urllib.parse import parse_qsl

import trio

from ollaya.server.http import bodies
from ollaya.server.http.budget import BodyBudget
from ollaya.util import jsontext, limits, machine
from ollaya.util.errors import Abandoned, QueueFull, RequestTimeout, UnsupportedEncoding
from ollaya.util.jsontext import JsonObject

T = TypeVar("T")
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]
OnLine = Callable[[JsonObject], Awaitable[None]]

_REQUEST_ID = re.compile(r"[A-Za-z0-9._-]{1,128}")
_INLINE_BYTES = 65_536
_LINGER_SECONDS = 10
_LINES = "application/x-ndjson"


class HttpCall:
    """One HTTP request and its reply."""

    def __init__(
        self, scope: Mapping[str, Any], receive: Receive, send: Send, budget: BodyBudget
    ) -> None:
        self.arrived = trio.current_time()
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self._query: bytes = scope.get("query_string", b"")
        self.headers = {
            name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]
        }
        given = self.headers.get("x-request-id", "")
        self.id = given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex
        self.reply_headers = {"x-request-id": self.id}
        if self.path.startswith("/v1/"):
            self.reply_headers["x-typesafe-request-id"] = self.id
        self.status: int | None = None
        self._receive = receive
        self._send = send
        self._budget = budget
        self._held = 0
        self._body_pending = True
        self._encoding = self.headers.get("content-encoding", "").strip().lower()

    @property
    def query(self) -> JsonObject:
        return dict(parse_qsl(self._query.decode("latin-1")))

    @property
    def declared_length(self) -> int:
        """The body's length by its header, or 0 if it comes in chunks."""
        declared = self.headers.get("content-length", "")
        return int(declared) if declared.isdecimal() else 0

    async def parse(
        self,
        check: Callable[[JsonObject], T],
        *,
        takes_images: bool = False,
        takes_parts: bool = False,
    ) -> T:
        """Return the body as a JSON object, put through `check`."""
        if self._encoding not in ("", "identity", "zstd"):
            raise UnsupportedEncoding("the only Content-Encoding accepted is zstd")
        most = limits.BODY_BYTES_WITH_IMAGES if takes_images else limits.BODY_BYTES
        body = await self.read_body(most)
        if self._encoding == "zstd":
            body = await trio.to_thread.run_sync(
                bodies.decompress, body, most, limiter=self._budget.parser
            )
            self._hold(len(body))
        content_type = self.headers.get("content-type", "")
        read = partial(bodies.parse, body, content_type, takes_parts=takes_parts)
        if len(body) <= _INLINE_BYTES:
            return check(read())

        def check_large() -> T:
            checked = check(read())
            machine.return_freed_memory()
            return checked

        return await trio.to_thread.run_sync(check_large, limiter=self._budget.parser)

    def hold_only(self, size: int) -> None:
        """Count only `size` bytes against the budget, as the request has let go of its body."""
        self._hold(size - self._held)

    def release(self) -> None:
        self._budget.add(-self._held)
        self._held = 0

    @asynccontextmanager
    async def while_connected(self) -> AsyncIterator[None]:
        """Cancel the block and raise `Abandoned` if the client leaves, as hypercorn does not."""
        failure: Exception | None = Abandoned()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._await_disconnect, nursery.cancel_scope)
            try:
                yield
                failure = None
            except Exception as error:
                failure = error
            nursery.cancel_scope.cancel()
        if failure:
            raise failure

    async def reply_json(self, body: object, status: int = 200) -> None:
        await self.reply(jsontext.compact(body), "application/json", status)

    async def reply(
        self, body: bytes = b"", content_type: str | None = None, status: int = 200
    ) -> None:
        has_body = (
            self.headers.get("content-length", "0") != "0" or "transfer-encoding" in self.headers
        )
        if self._body_pending and not has_body:
            # Until hypercorn has seen the request's end, it would not keep the connection.
            with trio.move_on_after(_LINGER_SECONDS):
                self._body_pending = (await self._receive()).get("more_body", False)
        if self._body_pending:
            self.reply_headers["connection"] = "close"
        if status != 204:
            self.reply_headers["content-length"] = str(len(body))
        await self._start(status, content_type)
        if self._body_pending:
            await self._reply_early(body)
        else:
            await self._send({"type": "http.response.body", "body": body})

    async def stream(self, data: bytes, content_type: str, *, is_last: bool = False) -> None:
        if self.status is None:
            await self._start(200, content_type)
        await self._send({"type": "http.response.body", "body": data, "more_body": not is_last})

    async def reply_file(self, file: BinaryIO, content_type: str) -> None:
        self.reply_headers["content-length"] = str(os.fstat(file.fileno()).st_size)
        async with self.while_connected():
            while piece := await trio.to_thread.run_sync(file.read, 4 * _INLINE_BYTES):
                await self.stream(piece, content_type)
        await self.stream(b"", content_type, is_last=True)

    async def reply_after(
        self, work: Callable[[OnLine], Awaitable[JsonObject]], stream: bool
    ) -> None:
        """Do long work, which stops if the client leaves. Its result is the last or only line."""

        async def relay(line: JsonObject) -> None:
            if stream:
                await self.stream_line(line)

        async with self.while_connected():
            result = await work(relay)
        await (self.end_stream if stream else self.reply_json)({"status": "success"} | result)

    async def stream_line(self, line: JsonObject) -> None:
        await self.stream(jsontext.compact(line) + b"\n", _LINES)

    async def end_stream(self, last: JsonObject) -> None:
        await self.stream_line(last)
        await self.stream(b"", _LINES, is_last=True)

    async def _start(self, status: int, content_type: str | None) -> None:
        self.status = status
        if content_type:
            self.reply_headers["content-type"] = content_type
        headers = [
            (name.encode(), value.encode("latin-1")) for name, value in self.reply_headers.items()
        ]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _reply_early(self, body: bytes) -> None:
        """Reply at once, then discard what the client is still sending.

        Closing on unread data would reset the connection before the reply is read, and hypercorn
        hangs if it cannot queue a message because nobody takes the body's.
        """
        await self._send({"type": "http.response.body", "body": body, "more_body": True})
        with trio.move_on_after(_LINGER_SECONDS):
            while (await self._receive()).get("more_body"):
                pass
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._await_disconnect, trio.CancelScope())
            await self._send({"type": "http.response.body"})
            nursery.cancel_scope.cancel()

    async def _await_disconnect(self, then_cancel: trio.CancelScope) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        then_cancel.cancel()

    async def read_body(self, most: int) -> bytes:
        if self.declared_length > most:
            raise bodies.too_large(most)
        body = bytearray()
        with trio.move_on_after(limits.BODY_SECONDS):
            while self._body_pending:
                body += (piece := await self._next_piece())
                if len(body) > most:
                    raise bodies.too_large(most)
                was_small = len(body) - len(piece) <= limits.BODY_BYTES
                if was_small and self._encoding != "zstd":
                    bodies.require_images_if_large(body)
                self._hold(len(piece))
            return bytes(body)
        raise RequestTimeout(f"the body did not arrive within {limits.BODY_SECONDS:.0f} seconds")

    async def pass_body_to(self, write: Callable[[bytes], Awaitable[object]]) -> None:
        """Hand over the body piece by piece, holding none of it. `write` may raise to refuse it."""
        if self._encoding not in ("", "identity"):
            raise UnsupportedEncoding("an upload is sent as it is, with no Content-Encoding")
        while self._body_pending:
            with trio.move_on_after(limits.BODY_SECONDS) as silence:
                piece = await self._next_piece()
            if silence.cancelled_caught:
                raise RequestTimeout(f"the upload stalled for {limits.BODY_SECONDS:.0f} seconds")
            await write(piece)

    async def _next_piece(self) -> bytes:
        message = await self._receive()
        if message["type"] == "http.disconnect":
            raise Abandoned
        self._body_pending = message.get("more_body", False)
        return bytes(message["body"])

    def _hold(self, size: int) -> None:
        self._held += size
        self._budget.add(size)
        # Small requests have a reserve, so that large ones cannot lock everybody out.
        reserve = limits.RESERVED_BODY_BYTES if self._held <= _INLINE_BYTES else 0
        if size > 0 and self._budget.held > limits.HELD_BODY_BYTES + reserve:
            self.release()
            raise QueueFull("the requests that are waiting hold too many bytes; try again")
