"""Whatever one connection does, only that connection ends."""

import json
import os
import signal
import socket
import sys
from contextlib import ExitStack

import pytest
import trio
import trio.testing
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config
from hypercorn.trio.worker_context import WorkerContext

from fuzz import conversations as wire
from fuzz.sockets import survives
from ollaya.server.app import App
from ollaya.server.http.connections import Connection
from ollaya.server.http.http2 import Http2
from ollaya.server.state import ServerState
from ollaya.util import limits
from tests.support.http2 import Http2Client
from tests.support.servers import OLLAYA, wait_until
from tests.support.stores import QUESTIONS, TICKET

BODY = json.dumps({"model": "nli", "state": TICKET, "questions": QUESTIONS}).encode()
reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_a_broken_connection_costs_one_line_of_log_without_its_text(start_server):
    server = start_server(log="warning")
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(wire.http1_request(headers=wire.upgrade_headers(b"x")))
        while client.recv(4096):
            pass
    with Http2Client(server.port) as client:
        assert client.reply(client.start("GET", "/café")) is None
    assert server.get("/").status == 200
    wait_until(lambda: server.log.count("\n") == 2)
    assert server.log.count("a connection was closed") == 2
    assert "caf" not in server.log


@reads_proc
def test_an_upgrade_and_a_reset_leave_no_descriptor(start_server):
    server = start_server()
    upgrade = wire.http1_request(headers=wire.upgrade_headers())
    for patience in [0, 0.001] * 20:
        wire.hold(server.port, wire.Conversation([upgrade], patience, "reset"))
    assert server.get("/").status == 200
    wait_until(lambda: server.connections == 0)


@reads_proc
def test_unruly_clients(store, start_server):
    survives(start_server(preload="nli"), range(400))


def test_a_half_closed_client_gets_its_reply(tiny_server):
    with socket.create_connection(("127.0.0.1", tiny_server.port)) as client:
        client.sendall(wire.http1_request(path=b"/api/version"))
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("closer", ["client", "server"])
def test_a_graceful_http2_close_finishes_the_requests_in_flight(store, start_server, closer):
    server = start_server()
    expected = server.post("/api/decide", BODY).json["answers"]
    (runner,) = server.runners
    os.kill(runner, signal.SIGSTOP)
    with Http2Client(server.port) as client:
        streams = [client.start("POST", "/api/decide", BODY) for _ in range(3)]
        wait_until(lambda: server.metric("requests_in_flight") == 3)
        if closer == "client":
            client.socket.sendall(wire.frame(wire.GOAWAY, 0, bytes(8)))
            server.get("/")
        else:
            server.process.terminate()
            wait_until(lambda: "stopping" in server.log)
            client.start("POST", "/api/decide", BODY)
        os.kill(runner, signal.SIGCONT)
        assert [client.reply(stream).json["answers"] for stream in streams] == [expected] * 3
        assert client.reply(stream=99) is None


def test_idle_connections_give_way_to_new_ones(store, start_server):
    server = start_server(command=["sh", "-c", 'ulimit -n 128; exec "$@"', "sh", *OLLAYA])
    with ExitStack() as idlers:
        for _ in range(200):
            idlers.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert server.post("/api/decide", BODY).status == 200


class Peer:
    """The server's end of a stream in memory, so that the mock clock governs it."""

    family = socket.AF_INET

    def __init__(self, stream):
        self.socket, self.getpeername = self, lambda: ("127.0.0.1", 1)
        self.getsockname = self.getpeername
        self.send_all, self.receive_some = stream.send_all, stream.receive_some
        self.send_eof, self.aclose = stream.send_eof, stream.aclose


@pytest.fixture
def connect(nursery, store, monkeypatch):
    """Gives a client's stream, and an event for the end of the server's task."""
    monkeypatch.setattr("hypercorn.protocol.H2Protocol", Http2)

    def connect(pair=trio.testing.memory_stream_pair):
        (client, server), ended, config = pair(), trio.Event(), Config()
        config.keep_alive_timeout = 75
        app = ASGIWrapper(App(ServerState(store.settings, nursery)))

        async def serve():
            await Connection(app, config, WorkerContext(None), {}, Peer(server))
            ended.set()

        nursery.start_soon(serve)
        return client, ended

    return connect


def http2_request(stream, path, flags=wire.END_STREAM):
    pseudo = {":method": "GET", ":path": path, ":scheme": "http", ":authority": "localhost"}
    return wire.frame(
        wire.HEADERS, stream, wire.hpack.Encoder().encode(pseudo), wire.END_HEADERS | flags
    )


async def test_a_client_that_does_not_read_is_dropped(connect, autojump_clock):
    client, ended = connect(trio.testing.lockstep_stream_pair)
    await client.send_all(wire.http1_request())
    await ended.wait()
    assert trio.current_time() == limits.REPLY_SECONDS


async def test_a_reply_is_one_write_and_idleness_counts_from_it(connect, autojump_clock):
    client, ended = connect(trio.testing.lockstep_stream_pair)
    for _ in range(3):
        await trio.sleep(70)
        await client.send_all(wire.http1_request())
        reply = await client.receive_some()
        assert reply.startswith(b"HTTP/1.1 200")
        assert reply.endswith(b"is running")
    await ended.wait()
    assert trio.current_time() == 3 * 70 + 75


NO_WINDOW = wire.frame(wire.SETTINGS, 0, (4).to_bytes(2) + bytes(4))


@pytest.mark.parametrize(
    ("frames", "seconds"),
    [
        (b"", 75),
        (NO_WINDOW + http2_request(1, "/"), limits.REPLY_SECONDS),
        (http2_request(1, "/", 0), 95),
        (http2_request(1, "/", 0) + wire.frame(wire.RESET, 1, bytes(4)), 75),
    ],
    ids=["no stream", "no window", "no end", "reset"],
)
async def test_a_silent_http2_client_is_dropped(connect, autojump_clock, frames, seconds):
    client, ended = connect()
    await client.send_all(wire.PREFACE + wire.frame(wire.SETTINGS) + frames)
    await ended.wait()
    assert trio.current_time() == seconds


async def test_a_refused_upload_that_goes_on_spares_the_other_streams(connect, autojump_clock):
    client, _ = connect()
    await client.send_all(wire.PREFACE + wire.frame(wire.SETTINGS) + http2_request(1, "/none", 0))
    for _ in range(15):
        await client.send_all(wire.frame(wire.DATA, 1, b"x" * 100))
        await trio.sleep(1)
    await client.send_all(http2_request(3, "/"))
    await trio.sleep(1)
    received = await client.receive_some(65536)
    assert b"no such path" in received
    assert b"Ollaya is running" in received
