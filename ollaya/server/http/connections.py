"""A client's connection: whatever happens on it, it ends alone and gives its descriptor back.

hypercorn has no public hook for this, so its connection class is replaced by a subclass.
"""

import logging
import math
import resource
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import hypercorn.protocol
import hypercorn.trio.run
import trio
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.trio.tcp_server import TCPServer

from ollaya.server.http.call import Send
from ollaya.server.http.http2 import Http2
from ollaya.util import limits
from ollaya.util.errors import type_names

log = logging.getLogger("ollaya")

# The usual limits, 256 on macOS and 1,024 on Linux, are near the size of a full queue.
_DESCRIPTORS = 8192
# An HTTP/1 client may close its sending half and still read the reply.
_LAST_REPLY_SECONDS = 5


class Connection(TCPServer):
    """One client's connection, within the limit on how many are open."""

    most_open: ClassVar[int] = limits.CONNECTIONS
    _open: ClassVar[set["Connection"]] = set()
    # Those with no request in progress, the longest idle first.
    _idle: ClassVar[dict["Connection", None]] = {}

    def __init__(self, app: Callable[..., Any], *arguments: Any) -> None:
        wrapped: Any = self._run_app
        super().__init__(wrapped, *arguments)
        self._app = app
        self._life = trio.CancelScope()
        self._is_ending = False
        # Around the wait of the task that closes an idle connection, while there is one.
        self._quiet: trio.CancelScope | None = None
        # A reply's head, while it waits to leave in one write with the start of its body.
        self._head = b""
        self._holds_head = False

    async def run(self) -> None:
        self._open.add(self)
        self._idle[self] = None
        if len(self._open) > self.most_open:
            # With no other idle one, this is the newcomer itself.
            next(iter(self._idle))._abort()
        try:
            with self._life:
                await super().run()
        except Exception as error:
            _report(error)
        finally:
            self._forget()

    async def protocol_send(self, event: Event) -> None:
        if isinstance(event, RawData):
            data = self._head + event.data
            self._head = b""
            if self._holds_head:
                self._head = data
                self._holds_head = False
            elif data:
                await self._write(data)
            return
        if isinstance(event, Closed):
            await self._end_within(_LAST_REPLY_SECONDS)
        elif isinstance(event, Updated):
            if self._is_ending:
                return
            self._idle.pop(self, None)
            if event.idle:
                self._idle[self] = None
            if self._quiet:
                # hypercorn would end that task for each request, and start another after it.
                self._quiet.relative_deadline = (
                    self.config.keep_alive_timeout if event.idle else math.inf
                )
                return
        await super().protocol_send(event)

    async def _idle_timeout(self) -> None:
        """Close the connection if it is idle for long, or idle when the server stops."""
        with trio.move_on_after(self.config.keep_alive_timeout) as self._quiet:
            await self.context.terminated.wait()
        self._quiet = None
        if self in self._idle:
            with trio.CancelScope(shield=True):
                await self._initiate_server_close()

    async def _read_data(self) -> None:
        await super()._read_data()
        is_http2 = isinstance(self.protocol.protocol, Http2)
        await self._end_within(0 if is_http2 else _LAST_REPLY_SECONDS)

    async def _run_app(self, scope: Any, receive: Any, send: Send, *threads: Any) -> None:
        async def send_in_time(message: Any) -> None:
            if message["type"] == "http.response.start" and scope["http_version"] != "2":
                self._holds_head = True
            with trio.move_on_after(limits.REPLY_SECONDS):
                return await send(message)
            self._abort()
            return await trio.lowlevel.checkpoint()

        try:
            await self._app(scope, receive, send_in_time, *threads)
        except Exception as error:
            # hypercorn would log the exception's message, which can quote the request.
            _report(error)
            self._abort()
        # The connection's reader may be waiting for room in this request's queue.
        with suppress(trio.WouldBlock):
            while True:
                receive.__self__.receive_nowait()

    async def _write(self, data: bytes) -> None:
        """Send the data.

        Unlike hypercorn's, this write can be cancelled, which ends the connection.
        """
        try:
            with trio.fail_after(limits.REPLY_SECONDS):
                async with self.send_lock:
                    await self.stream.send_all(data)
        except (trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError):
            self._abort()
            await trio.lowlevel.checkpoint()
        except trio.Cancelled:
            self._abort()
            raise

    async def _close(self) -> None:
        """Close at once.

        hypercorn shuts the sending half first, which fails another task's write.
        """
        await self.stream.aclose()

    async def _end_within(self, seconds: float) -> None:
        """Give the connection that long to end.

        hypercorn's tasks can wait for each other for ever once the socket is of no use.
        """
        self._is_ending = True
        self._life.deadline = min(self._life.deadline, trio.current_time() + seconds)
        await self.idle_task.stop()

    def _abort(self) -> None:
        self._is_ending = True
        self._forget()
        self._life.cancel()

    def _forget(self) -> None:
        self._open.discard(self)
        self._idle.pop(self, None)


def _report(error: Exception) -> None:
    log.warning("a connection was closed after %s", type_names(error))


def prepare_process() -> None:
    vars(hypercorn.trio.run)["TCPServer"] = Connection
    vars(hypercorn.protocol)["H2Protocol"] = Http2
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    descriptors = max(soft, min(hard, _DESCRIPTORS))
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, hard))
    # The rest are for the store and the runners' pipes.
    Connection.most_open = min(limits.CONNECTIONS, descriptors * 3 // 4)
