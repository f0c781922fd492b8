"""An HTTP/2 client on the h2 library, for a server on loopback."""

import socket
from contextlib import suppress

import h2.config
import h2.connection
import h2.events

from tests.support.servers import Reply


class Http2Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self.h2.initiate_connection()
        self.flush()
        self._headers, self._bodies, self.ended = {}, {}, set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def start(self, method, path, body=b"", *, finish=True, **headers):
        stream = self.h2.get_next_available_stream_id()
        pseudo = {":method": method, ":path": path, ":scheme": "http", ":authority": "localhost"}
        self.h2.send_headers(stream, (pseudo | headers).items())
        self.h2.send_data(stream, body, end_stream=finish)
        self.flush()
        return stream

    def reply(self, stream):
        """None if the connection ends first."""
        while stream not in self.ended:
            data = b""
            with suppress(ConnectionResetError):
                data = self.socket.recv(65536)
            if not data:
                return None
            for event in self.h2.receive_data(data):
                if isinstance(event, h2.events.ResponseReceived):
                    self._headers[event.stream_id] = dict(event.headers)
                elif isinstance(event, h2.events.DataReceived):
                    self._bodies.setdefault(event.stream_id, bytearray()).extend(event.data)
                elif isinstance(event, h2.events.StreamEnded):
                    self.ended.add(event.stream_id)
        headers = self._headers[stream]
        return Reply(int(headers[":status"]), headers, bytes(self._bodies.get(stream, b"")))
