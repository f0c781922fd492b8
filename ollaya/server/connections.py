"""Keeps the server from running out of file descriptors."""

import resource

import hypercorn.trio.run
from hypercorn.events import Event, Updated
from hypercorn.trio.tcp_server import TCPServer

# The usual limits, 256 on macOS and 1,024 on Linux, are near the size of a full queue.
_DESCRIPTORS = 8192


class _Connection(TCPServer):
    """Ends when its client does. hypercorn's own holds the socket until its idle timer runs out."""

    _client_left = False

    async def _read_data(self) -> None:
        await super()._read_data()
        self._client_left = True
        await self.idle_task.stop()

    async def protocol_send(self, event: Event) -> None:
        if not (self._client_left and isinstance(event, Updated)):
            await super().protocol_send(event)


def prepare_process() -> None:
    vars(hypercorn.trio.run)["TCPServer"] = _Connection
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))
