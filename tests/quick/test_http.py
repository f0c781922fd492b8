"""What holds for every request: routing, bodies, headers, guards and limits."""

import json
import re
import socket
import struct
import sys
from contextlib import ExitStack
from pathlib import Path

import h11
import pytest
import trio

from ollaya import __version__
from ollaya.server.http.bodies import zstd
from ollaya.server.http.budget import BodyBudget
from ollaya.server.http.call import HttpCall
from ollaya.server.http.guards import matches
from ollaya.util import limits
from ollaya.util.errors import QueueFull, RequestTimeout
from tests.support.servers import OLLAYA, Wire, wait_until
from tests.support.stores import QUESTIONS, TICKET

BODY = json.dumps({"model": "nli", "state": TICKET, "questions": QUESTIONS}).encode()


def with_state(state):
    return BODY.replace(json.dumps(TICKET).encode(), state)


def test_root_and_version(tiny_server):
    assert tiny_server.get("/").data == b"Ollaya is running"
    assert tiny_server.request("HEAD", "/")[::2] == (200, b"")
    assert tiny_server.get("/api/version").json == {"version": __version__}


@pytest.mark.parametrize(
    ("method", "path", "error"),
    [
        ("GET", "/nowhere", (404, "NOT_FOUND")),
        ("GET", "/api/script", (404, "NOT_FOUND")),
        ("POST", "/api/chat", (404, "NOT_FOUND")),
        ("POST", "/api/push", (501, "NOT_IMPLEMENTED")),
        ("POST", "/api/blobs/sha256:ab", (501, "NOT_IMPLEMENTED")),
        ("GET", "/api/decide", (405, "METHOD_NOT_ALLOWED")),
    ],
)
def test_other_paths_and_methods(tiny_server, method, path, error):
    reply = tiny_server.request(method, path)
    assert reply.error == error
    assert list(reply.json) == ["error", "code"]
    assert reply.headers["content-type"] == "application/json"
    assert reply.headers["allow"] == ("POST" if reply.status == 405 else None)
    assert ("/api/decide" in reply.json["error"]) == (path == "/api/chat")


@pytest.mark.parametrize(
    ("given", "kept"), [("my-id_1.2", True), ("a b", False), ("x" * 129, False)]
)
def test_request_ids(tiny_server, given, kept):
    returned = tiny_server.get("/nowhere", {"X-Request-Id": given}).headers["x-request-id"]
    assert returned
    assert (returned == given) == kept


BAD_JSON = {
    "empty": b"",
    "array": b"[]",
    "cut": BODY[:-1],
    "NaN": with_state(b"[NaN]"),
    "overflow": with_state(b"[1e999]"),
    "huge integer": with_state(b"[" + b"9" * 5000 + b"]"),
    "lone surrogate outside the state": BODY[:-1] + rb',"note":"\ud800"}',
    "not UTF-8": with_state(b'"\xff"'),
    "just too deep": with_state(b"[" * 64 + b"]" * 64),
    "very deep": with_state(b"[" * 100_000),
    "too many values": with_state(b"[" + b"[]," * 2_000_000 + b"0]"),
}
ODD_JSON = {
    "BOM": b"\xef\xbb\xbf" + BODY,
    "deep": with_state(b"[" * 63 + b"]" * 63),
    "surrogate pair": with_state(rb'"\ud83d\ude00 \u0000"'),
    "large integer": with_state(b"[" + b"9" * 400 + b"]"),
    "commas in text": BODY[:-1] + b',"note":"' + b"," * 300_000 + b'"}',
}


@pytest.mark.parametrize("case", BAD_JSON)
def test_bad_json(tiny_server, case):
    assert tiny_server.post("/api/decide", BAD_JSON[case]).error == (400, "INVALID_JSON")


@pytest.mark.parametrize("case", ODD_JSON)
def test_odd_json(tiny_server, case):
    assert (
        tiny_server.post("/api/decide", ODD_JSON[case], {"Content-Type": "text/plain"}).status
        == 200
    )


@pytest.mark.parametrize("path", ["/api/decide", "/v1/systemone"])
@pytest.mark.parametrize("state", [rb'"my money \ud83d"', rb'{"\udc00": ["\ude00\ud83d back"]}'])
def test_half_an_emoji_in_a_state_is_read_as_the_replacement_character(tiny_server, path, state):
    mended = re.sub(rb"\\ud...", "\ufffd".encode(), state)
    cut, whole = (tiny_server.post(path, with_state(text)).json for text in (state, mended))
    assert cut["answers"] == whole["answers"]


def test_encodings(tiny_server):
    def send(data, encoding="zstd"):
        return tiny_server.post("/v1/systemone", data, {"Content-Encoding": encoding})

    assert (
        send(zstd.compress(BODY[:9]) + zstd.compress(BODY[9:])).json == send(BODY, "identity").json
    )
    assert send(zstd.compress(BODY)[:-3]).error == send(BODY).error == (400, "INVALID_JSON")
    assert send(zstd.compress(bytes(64 << 20)) * 200).error == (413, "REQUEST_TOO_LARGE")
    assert send(BODY, "gzip").error == (415, "UNSUPPORTED_ENCODING")
    reply = tiny_server.post(
        "/v1/systemone", b"--b\r\n", {"Content-Type": "multipart/form-data; boundary=b"}
    )
    assert reply.status == 422
    assert "malformed or cut short" in reply.json["error"]


def test_the_body_limit(tiny_server):
    assert tiny_server.post("/api/decide", BODY.ljust(limits.BODY_BYTES)).status == 200
    assert tiny_server.post("/api/decide", BODY.ljust(limits.BODY_BYTES + 1)).error == (
        413,
        "REQUEST_TOO_LARGE",
    )
    with Wire(tiny_server.port) as wire:
        wire.start("POST", "/api/decide", 10**12)
        assert wire.reply().status == 413
    with Wire(tiny_server.port) as wire:
        wire.start("POST", "/api/decide")
        for _ in range(9):
            wire.send(h11.Data(bytes(limits.MIB)))
        assert wire.reply().status == 413


def test_the_request_token_limit(tiny_server):
    questions = {
        str(n): {"type": "choice", "criteria": list(map(str, range(20)))} for n in range(256)
    }
    for body in (
        {"state": "a " * 500, "questions": questions},
        {"state": "a " * 4_000_000, "questions": QUESTIONS},
    ):
        assert tiny_server.post("/api/decide", {"model": "nli", **body}).error == (
            422,
            "INPUT_TOO_LONG",
        )


def test_one_connection_serves_request_after_request(tiny_server):
    with Wire(tiny_server.port) as wire:
        for method, path, body, status in [
            ("GET", "/", b"", 200),
            ("POST", "/api/decide", BODY, 200),
            ("POST", "/api/decide", b"{}", 422),
            ("GET", "/x", b"", 404),
        ] * 2:
            wire.start(method, path, len(body))
            wire.send(h11.Data(body))
            wire.send(h11.EndOfMessage())
            assert wire.reply().status == status
            wire.http.start_next_cycle()


def test_early_refusals_of_large_bodies_leave_no_stuck_task(start_server):
    server, key = start_server(api_key="k"), {"Authorization": "Bearer k"}
    large = bytes(limits.BODY_BYTES)
    statuses = [
        server.post("/api/decide", large).status,
        server.post("/x", large, key).status,
        server.post("/api/decide", large + b" ", key).status,
    ]
    assert statuses == [401, 404, 413]
    # A request is logged when its task ends, and a stuck one would also hold up the shutdown.
    wait_until(lambda: server.log.count("DEBUG request") == 3)
    server.process.terminate()
    assert server.process.wait(10) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("is_reset", [False, True], ids=["closed", "reset"])
def test_a_connection_is_released_as_soon_as_its_client_leaves(start_server, is_reset):
    server = start_server()
    descriptors = Path(f"/proc/{server.process.pid}/fd")
    with Wire(server.port) as staying:
        ask_for_root(staying)
        staying.reply()
        before = len(list(descriptors.iterdir()))
        for steps in [(), (ask_for_root,), (ask_for_root, Wire.reply)] * 30:
            with Wire(server.port) as wire:
                linger = struct.pack("ii", is_reset, 0)
                wire.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                for step in steps:
                    step(wire)
        wait_until(lambda: len(list(descriptors.iterdir())) == before)
        staying.http.start_next_cycle()
        ask_for_root(staying)
        assert staying.reply().status == 200


def ask_for_root(wire):
    wire.start("GET", "/", 0)
    wire.send(h11.EndOfMessage())


def test_open_connections_may_outnumber_a_low_soft_limit_on_descriptors(start_server):
    server = start_server(command=["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "sh", *OLLAYA])
    with ExitStack() as stack:
        for _ in range(100):
            ask_for_root(wire := stack.enter_context(Wire(server.port)))
            assert wire.reply().status == 200


def exchange_on(messages, budget):
    async def receive():
        return messages.pop(0) if messages else await trio.sleep_forever()

    return HttpCall({"method": "POST", "path": "/", "headers": []}, receive, None, budget)


async def test_a_body_must_arrive_in_time(autojump_clock):
    with pytest.raises(RequestTimeout):
        await exchange_on(
            [{"type": "http.request", "body": b"{", "more_body": True}], BodyBudget()
        ).parse(dict)
    assert trio.current_time() == limits.BODY_SECONDS


async def test_waiting_requests_may_hold_only_so_many_bytes():
    budget, large = BodyBudget(), {"type": "http.request", "body": b"{}".ljust(limits.BODY_BYTES)}
    waiting = [
        exchange_on([large], budget) for _ in range(limits.HELD_BODY_BYTES // limits.BODY_BYTES)
    ]
    for exchange in waiting:
        await exchange.parse(dict)
    with pytest.raises(QueueFull):
        await exchange_on([large], budget).parse(dict)
    assert await exchange_on([large | {"body": b"{}"}], budget).parse(dict) == {}
    for exchange in waiting[:2]:
        exchange.release()
    assert await exchange_on([large], budget).parse(dict) == {}


def test_the_api_key_and_cors(start_server):
    server = start_server(api_key="sesame", origins="https://*.example.com")
    assert server.get("/").status == 200
    for header in "", "Bearer wrong", "Basic sesame", "Bearer sesamé":
        refused = server.get("/api/tags", {"Authorization": header})
        assert refused.error == ((401, "UNAUTHORIZED"))
        assert refused.headers["www-authenticate"] == "Bearer"
    assert server.get("/api/tags", {"Authorization": "bearer sesame"}).status == 200
    assert "NAME" in server.cli("list").stdout
    preflight = server.request(
        "OPTIONS", "/v1/systemone", None, {"Origin": "https://app.example.com"}
    )
    assert preflight.status == 204
    assert preflight.headers["access-control-allow-origin"] == "https://app.example.com"
    assert "X-TypeSafe-Retry-Count" in preflight.headers["access-control-allow-headers"]
    assert (
        "Retry-After"
        in server.get("/api/tags", {"Origin": "http://localhost"}).headers[
            "access-control-expose-headers"
        ]
    )
    assert server.get("/", {"Origin": "https://example.com.other.test"}).error == (403, "FORBIDDEN")


@pytest.mark.parametrize(
    ("header", "allowed", "refused"),
    [
        (
            "Origin",
            ["http://localhost:3000", "https://[::1]", "tauri://x", "file://"],
            ["null", "http://localhost.example.com", "http://localhost:1@example.com"],
        ),
        (
            "Host",
            [
                "",
                "LOCALHOST:1",
                "a.localhost",
                "pi.local",
                "x.internal",
                "192.168.1.2",
                "[::1]:2",
                "0.0.0.0",
            ],
            ["example.com", "8.8.8.8", "localhost.example.com", "a:b:c"],
        ),
    ],
)
def test_origin_and_host(tiny_server, header, allowed, refused):
    assert [tiny_server.get("/", {header: value}).status for value in allowed + refused] == [
        200
    ] * len(allowed) + [403] * len(refused)


def test_only_a_star_is_special_in_an_origin_pattern():
    assert [matches("a*b*b", text) for text in ("abb", "a-b-b", "ab", "abba")] == [
        True,
        True,
        False,
        False,
    ]
    assert not matches("a.[b]", "axb")
    assert not matches("ab*ba", "aba")
