"""MCP's messages, in both eras: with a handshake, and since 2026-07-28 without. No I/O."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from attrs import frozen

from ollaya import __version__
from ollaya.util import jsontext
from ollaya.util.jsontext import JsonObject

MODERN = "2026-07-28"
HANDSHAKE_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
VERSIONS = (MODERN, *HANDSHAKE_VERSIONS)
_WITH_BATCHES = "2025-03-26"
# The messages of one batch, and those that standard input is read ahead by.
MOST_WAITING = 256
SERVER_INFO = {"name": "ollaya", "version": __version__}

# JSON-RPC's error codes, then MCP's own.
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
NO_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL = -32603
OLD_NO_RESOURCE = -32002
HEADER_MISMATCH = -32020
BAD_VERSION = -32022
Id = str | int

_PREFIX = "io.modelcontextprotocol/"
_VERSION = f"{_PREFIX}protocolVersion"
_CAPABILITIES = f"{_PREFIX}clientCapabilities"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")


class Refusal(Exception):
    """A JSON-RPC error."""

    def __init__(self, code: int, message: str, id: Id | None = None, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.id = id
        self.data = data

    def to_json(self) -> JsonObject:
        error = {"code": self.code, "message": str(self)}
        return {"jsonrpc": "2.0", "id": self.id, "error": error | _given(data=self.data)}


@frozen
class Message:
    """A JSON-RPC request or notification."""

    # None for a notification.
    id: Id | None
    method: str
    params: JsonObject
    is_modern: bool = False
    progress_token: Id | None = None

    def reply(self, result: JsonObject) -> JsonObject:
        if self.is_modern:
            about = {f"{_PREFIX}serverInfo": SERVER_INFO}
            result = {**result, "resultType": "complete", "_meta": about}
        return {"jsonrpc": "2.0", "id": self.id, "result": result}

    def progress(self, done: float, total: float | None, text: str) -> JsonObject:
        params = {"progressToken": self.progress_token, "progress": done, "message": text}
        params |= _given(total=total)
        return {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}

    def refuse(self, code: int, text: str, data: object = None) -> Refusal:
        return Refusal(code, text, self.id, data)


class Batch(NamedTuple):
    """Messages that came in one array, whose responses go back in one."""

    items: list[Message | Refusal]


def parse(data: bytes, version: str | None = None) -> Message | Batch | None:
    """Return the message, or None for a client's response, as nothing asks for one.

    `version` is the one that the client speaks, if that is known. Raise `Refusal`.
    """
    try:
        raw = jsontext.parse(data, mend=jsontext.whole_characters)
    except jsontext.JsonError as error:
        raise Refusal(PARSE_ERROR, f"the message is not valid JSON: {error}") from None
    if not isinstance(raw, list):
        return _message(raw)
    if version not in (None, _WITH_BATCHES):
        raise Refusal(INVALID_REQUEST, f"only version {_WITH_BATCHES} has batches")
    if not 0 < len(raw) <= MOST_WAITING:
        raise Refusal(INVALID_REQUEST, f"a batch has 1 to {MOST_WAITING} messages")
    return Batch(list(filter(None, map(_in_batch, raw))))


def _in_batch(raw: object) -> Message | Refusal | None:
    try:
        message = _message(raw)
    except Refusal as refusal:
        return refusal
    if message and (message.is_modern or message.method == "initialize"):
        return message.refuse(INVALID_REQUEST, "that message cannot be part of a batch")
    return message


def _message(raw: object) -> Message | None:
    if not isinstance(raw, dict) or raw.get("jsonrpc") != "2.0":
        raise Refusal(INVALID_REQUEST, "a message is one JSON-RPC 2.0 object")
    if "method" not in raw and raw.keys() & {"result", "error"}:
        return None
    key = as_id(raw.get("id"))
    method = raw.get("method")
    params = raw.get("params")
    if not isinstance(method, str) or ("id" in raw and key is None):
        raise Refusal(
            INVALID_REQUEST, "a method is a string, and an id a string or an integer", key
        )
    params = {} if params is None else params
    if not isinstance(params, dict) or not isinstance(meta := params.get("_meta") or {}, dict):
        raise Refusal(INVALID_PARAMS, "params and its _meta are objects", key)
    is_modern = method != "initialize" and (method == "server/discover" or _VERSION in meta)
    message = Message(key, method, params, is_modern, as_id(meta.get("progressToken")))
    if is_modern and key is not None:
        if not (isinstance(meta.get(_VERSION), str) and isinstance(meta.get(_CAPABILITIES), dict)):
            raise message.refuse(INVALID_PARAMS, f"_meta needs {_VERSION} and {_CAPABILITIES}")
        if meta[_VERSION] != MODERN:
            raise _bad_version(message, meta[_VERSION])
    return message


def check_headers(message: Message, headers: Mapping[str, str]) -> None:
    """Raise unless the HTTP headers agree with the message, as a proxy may act on them alone."""
    version = headers.get("mcp-protocol-version")
    if message.id is None or message.method == "initialize":
        return
    if not message.is_modern:
        if version == MODERN:
            raise message.refuse(INVALID_PARAMS, f"_meta needs {_VERSION} and {_CAPABILITIES}")
        if version not in (None, *VERSIONS):
            raise _bad_version(message, version)
        return
    expected = {"mcp-protocol-version": MODERN, "mcp-method": message.method}
    if message.method in _NAMED_BY:
        expected["mcp-name"] = message.params.get(_NAMED_BY[message.method], "")
    for header, value in expected.items():
        if _unwrapped(headers.get(header)) != value:
            raise message.refuse(HEADER_MISMATCH, f"the {header} header must agree with the body")


def as_id(raw: object) -> Id | None:
    return raw if isinstance(raw, str | int) and not isinstance(raw, bool) else None


def _bad_version(message: Message, requested: object) -> Refusal:
    data = {"supported": list(VERSIONS), "requested": requested}
    return message.refuse(BAD_VERSION, "that version of the protocol is not supported", data)


def _unwrapped(header: str | None) -> str | None:
    if wrapped := _WRAPPED.fullmatch(header or ""):
        with suppress(ValueError):
            return base64.b64decode(wrapped[1]).decode()
    return header


def _given(**fields: object) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}


def agreed_version(initialize: Message) -> str:
    asked = initialize.params.get("protocolVersion")
    return asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[0]
