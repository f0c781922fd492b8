"""Unruly clients for a server on loopback: HTTP/1, upgrades, HTTP/2 frames and resets.

A conversation is made from a seed alone, so that a finding can be replayed.
"""

import json
import random
import socket
import struct
from contextlib import suppress
from typing import NamedTuple

import hpack

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RESET, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
END_STREAM, END_HEADERS = 1, 4
# No path that pulls or changes the store: a damaged name could point anywhere.
_PATHS = [b"/", b"/api/tags", b"/api/decide", b"/v1/systemone", b"/api/presets", b"/api/ps"]
_ODD_PATHS = ["/café".encode(), b"*", b"", b"/%ff%00", b"http://[", b"/" + b"a" * 20_000]
_METHODS = [b"GET", b"POST"] * 4 + [b"HEAD", b"OPTIONS", b"CONNECT", b"PRI", b"G\xe9T"]
_ASKED = {"model": "nli", "state": "my money back", "preset": "triage"}
_BODIES = [b"", b"", b"{", json.dumps(_ASKED).encode(), b" " * 15_000]
_HEADERS = [
    (b"expect", b"100-continue"),
    (b"origin", b"http://localhost"),
    (b"origin", b"app://\xff\x7f"),
    (b"content-encoding", b"zstd"),
    (b"content-length", b"99999999"),
    (b"content-length", b"\xb2"),
    (b"content-length", b"9" * 5000),
    (b"transfer-encoding", b"chunked"),
    (b"connection", b"close"),
    (b"authorization", b"Bearer \xe9"),
    (b"host", b"\xff"),
    (b"te", b"trailers"),
    (b":protocol", b"websocket"),
]
_WEBSOCKET = [
    (b"connection", b"Upgrade"),
    (b"upgrade", b"websocket"),
    (b"sec-websocket-version", b"13"),
    (b"sec-websocket-key", b"AAAAAAAAAAAAAAAAAAAAAA=="),
]


class Conversation(NamedTuple):
    writes: list[bytes]
    # How long the client listens after each write, and then how it leaves.
    patience: float = 0.0
    ending: str = "close"


def frame(kind, stream=0, payload=b"", flags=0):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def http1_request(method=b"GET", path=b"/", headers=(), body=b"", version=b"1.1"):
    lines = [(b"host", b"localhost"), *headers]
    if body:
        lines.append((b"content-length", b"%d" % len(body)))
    head = b"".join(b"%s: %s\r\n" % line for line in lines)
    return b"%s %s HTTP/%s\r\n%s\r\n%s" % (method, path, version, head, body)


def upgrade_headers(settings=b"AAMAAABk"):
    return [
        (b"connection", b"Upgrade, HTTP2-Settings"),
        (b"upgrade", b"h2c"),
        (b"http2-settings", settings),
    ]


def invent(seed):
    chance = random.Random(seed)
    writes = chance.choice([_http1, _upgrade, _http2, _http2])(chance)
    if chance.random() < 0.4:
        place = chance.randrange(len(writes))
        writes[place] = _damaged(writes[place], chance)
    if chance.random() < 0.3:
        writes = [b"".join(writes)]
    patience = chance.choice([0, 0, 0.001, 0.005])
    return Conversation(writes, patience, chance.choice(["close", "reset", "half-close"]))


def hold(port, conversation):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as client, suppress(OSError):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if conversation.ending == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        for data in conversation.writes:
            client.settimeout(1)
            client.sendall(data)
            _listen(client, conversation.patience)
        if conversation.ending == "half-close":
            client.shutdown(socket.SHUT_WR)
            _listen(client, conversation.patience)


def _listen(client, seconds):
    if seconds:
        client.settimeout(seconds)
        with suppress(TimeoutError):
            client.recv(65536)


def _request(chance):
    path = chance.choice(_PATHS if chance.random() < 0.9 else _ODD_PATHS)
    headers = chance.sample(_HEADERS, chance.choice([0, 0, 0, 1, 2]))
    return chance.choice(_METHODS), path, headers, chance.choice(_BODIES)


def _http1(chance):
    versions = [b"1.1"] * 8 + [b"1.0", b"2.0"]
    return [
        http1_request(*_request(chance), chance.choice(versions))
        for _ in range(chance.choice([1, 1, 2, 5, 30]))
    ] + [b"1\r\nx\r\n" * chance.choice([0, 0, 1, 50])]


def _upgrade(chance):
    method, path, headers, _ = _request(chance)
    settings = chance.choice([b"AAMAAABk"] * 4 + [b"", b"x", b"AAQAAAAA", b"AAL_____"])
    upgrade = _WEBSOCKET if chance.random() < 0.2 else upgrade_headers(settings)
    opening = http1_request(method, path, upgrade + headers)
    return [opening, *_http2(chance, first_stream=3)[: chance.choice([0, 1, 99])]]


def _http2(chance, first_stream=1):
    writes, encoder, stream = [PREFACE + frame(SETTINGS)], hpack.Encoder(), first_stream - 2
    for _ in range(chance.choice([1, 3, 10, 40])):
        if stream < 0 or chance.random() < 0.45:
            stream += 2
            method, path, headers, body = _request(chance)
            pseudo = {b":method": method, b":path": path, b":scheme": b"http"}
            block = encoder.encode([*pseudo.items(), (b":authority", b"localhost"), *headers])
            ends = END_STREAM * (chance.random() < 0.8)
            writes.append(frame(HEADERS, stream, block, END_HEADERS | (0 if body else ends)))
            writes += [frame(DATA, stream, body, ends)] * bool(body)
        else:
            writes.append(_other_frame(chance, chance.choice([stream, stream, 1, stream + 2])))
    return writes


def _other_frame(chance, stream):
    number = chance.choice([0, 0, 1, 8, 65_535, 2**31 - 1]).to_bytes(4)
    parent = (chance.choice([0, 1, 3, stream]) | chance.choice([0, 2**31])).to_bytes(4)
    return chance.choice(
        [
            frame(DATA, stream, b"x") * chance.choice([1, 30]),
            frame(DATA, stream, flags=END_STREAM),
            frame(RESET, stream, number),
            frame(RESET, stream, number),
            frame(PRIORITY, stream, parent + b"\x10"),
            frame(WINDOW, chance.choice([0, stream]), number),
            frame(SETTINGS, 0, chance.choice([1, 2, 3, 4, 4, 5]).to_bytes(2) + number),
            frame(SETTINGS, flags=1),
            frame(PING, 0, bytes(8)) * chance.choice([1, 200]),
            frame(GOAWAY, 0, bytes(4) + number),
            frame(chance.randrange(12), stream, chance.randbytes(5), chance.randrange(256)),
        ]
    )


def _damaged(data, chance):
    place = chance.randrange(len(data) + 1)
    return data[:place] + chance.choice(
        [b"", chance.randbytes(1) + data[place + 1 :], chance.randbytes(9) + data[place:], data]
    )
