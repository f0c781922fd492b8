"""hypercorn's HTTP/2, mended so that the end of one stream leaves the others running."""

from contextlib import suppress
from typing import Any

import h2.events
from h2.errors import ErrorCodes
from h2.exceptions import ProtocolError, StreamClosedError
from hypercorn.events import Closed, Updated
from hypercorn.protocol.events import Event, StreamClosed
from hypercorn.protocol.h2 import H2Protocol
from hyperframe.frame import GoAwayFrame


class _Farewell(h2.events.Event):
    """The client will open no more streams, and still waits for those that it has."""


class Http2(H2Protocol):
    """hypercorn's HTTP/2 protocol, with the faults mended that one stream could cause."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._closes_when_idle = False
        # After any GOAWAY, h2 refuses to send another frame. So it sees only those with an error.
        handlers: dict[type, Any] = self.connection._frame_dispatch_table
        terminate = handlers[GoAwayFrame]
        handlers[GoAwayFrame] = lambda frame: (
            terminate(frame) if frame.error_code else ([], [_Farewell()])
        )

    async def initiate(self, *arguments: Any, **options: Any) -> None:
        await super().initiate(*arguments, **options)
        # The preface counted as an HTTP/1 request, which stopped the idle timer.
        await self.send(Updated(idle=self.idle))

    async def stream_send(self, event: Event) -> None:
        if isinstance(event, StreamClosed) and self.context.terminated.is_set():
            self._end_replies()
        await super().stream_send(event)
        if isinstance(event, StreamClosed):
            await self._close_if_done()

    async def _handle_events(self, events: list[h2.events.Event]) -> None:
        for event in events:
            if isinstance(event, h2.events.DataReceived) and event.stream_id not in self.streams:
                self._refuse_more(event)
            elif isinstance(event, h2.events.StreamReset):
                if unsent := self.stream_buffers.get(event.stream_id):
                    await unsent.close()
                await super()._handle_events([event])
                await self.send(Updated(idle=self.idle))
            elif isinstance(event, _Farewell):
                self._closes_when_idle = True
            else:
                await super()._handle_events([event])
        await self._flush()
        await self._close_if_done()

    async def _create_stream(self, request: h2.events.RequestReceived) -> None:
        if dict(request.headers).get(b":method", b"").upper() == b"CONNECT":
            # hypercorn takes it for a WebSocket, and can wait for ever to send its refusal.
            raise ProtocolError
        await super()._create_stream(request)

    def _refuse_more(self, data: h2.events.DataReceived) -> None:
        """Reset a stream whose reply is complete while the client is still uploading."""
        self.connection.acknowledge_received_data(data.flow_controlled_length, data.stream_id)
        with suppress(StreamClosedError):
            self.connection.reset_stream(data.stream_id, ErrorCodes.NO_ERROR)

    def _end_replies(self) -> None:
        """End complete replies' streams. hypercorn counts them sent before their last frame."""
        for stream_id, unsent in self.stream_buffers.items():
            if unsent.complete:
                with suppress(ProtocolError):
                    self.connection.end_stream(stream_id)

    async def _close_if_done(self) -> None:
        if self._closes_when_idle and self.idle and not self.closed:
            self._closes_when_idle = False
            self._end_replies()
            self.connection.close_connection()
            await self._flush()
            await self.send(Closed())
