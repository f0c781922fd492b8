"""MCP's streamable HTTP at `/mcp`, behind the daemon's guards."""

import uuid
from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from ollaya.mcp import protocol
from ollaya.mcp.methods import Methods
from ollaya.mcp.protocol import Message, Refusal
from ollaya.server.app import ERROR_HEADERS, answer_other_scopes
from ollaya.server.http.budget import BodyBudget
from ollaya.server.http.call import HttpCall, Receive, Send
from ollaya.server.http.guards import Guards
from ollaya.util import jsontext, limits
from ollaya.util.errors import Abandoned, MethodNotAllowed, NotFound, OllayaError
from ollaya.util.jsontext import JsonObject

PATH = "/mcp"
_OWN_HEADERS = "MCP-Protocol-Version, Mcp-Method, Mcp-Name, Mcp-Session-Id"
_MODERN_STATUSES = {protocol.NO_METHOD: 404, protocol.INVALID_PARAMS: 400}


class App:
    """The ASGI application of `ollaya mcp --http`."""

    def __init__(self, methods: Methods, guards: Guards) -> None:
        self._methods = methods
        self._guards = guards
        self._budget = BodyBudget()

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await answer_other_scopes(scope, receive, send)
        call = HttpCall(scope, receive, send, self._budget)
        try:
            await self._serve(call)
        except Abandoned:
            pass
        except Refusal as refusal:
            await call.reply_json(refusal.to_json(), 400)
        except OllayaError as error:
            call.reply_headers |= ERROR_HEADERS.get(error.status, {})
            refused = Refusal(protocol.INVALID_REQUEST, str(error))
            await call.reply_json(refused.to_json(), error.status)
        finally:
            call.release()
        return None

    async def _serve(self, call: HttpCall) -> None:
        if not self._guards.admit(call):
            call.reply_headers["access-control-allow-headers"] += f", {_OWN_HEADERS}"
            return await call.reply(status=204)
        if call.path.rstrip("/") != PATH:
            raise NotFound(f"MCP is at {PATH}")
        if call.method != "POST":
            call.reply_headers["allow"] = "POST"
            raise MethodNotAllowed("this path takes POST")
        body = await call.read_body(limits.BODY_BYTES_WITH_IMAGES)
        received = protocol.parse(body, call.headers.get("mcp-protocol-version"))
        if isinstance(received, Message):
            protocol.check_headers(received, call.headers)
            return await self._answer(call, received)
        client = call.headers.get("mcp-session-id")
        if received and (responses := await self._methods.handle_batch(received, client, _ignore)):
            return await call.reply_json(responses)
        return await call.reply(status=202)

    async def _answer(self, call: HttpCall, message: Message) -> None:
        # A session holds nothing. Its id only keeps one client from cancelling another's request.
        client = uuid.uuid4() if message.is_modern else call.headers.get("mcp-session-id")
        if message.method == "initialize":
            call.reply_headers["mcp-session-id"] = uuid.uuid4().hex
        streams = "text/event-stream" in call.headers.get("accept", "")

        async def notify(notice: JsonObject) -> None:
            if streams:
                await _send_event(call, b"data: " + jsontext.compact(notice) + b"\n\n")

        async with AsyncExitStack() as stack:
            # In the older era a dropped connection is no cancellation.
            if message.is_modern:
                await stack.enter_async_context(call.while_connected())
            response = await self._methods.handle(message, client, notify)
        if call.status or (streams and message.id is not None and not response):
            if response:
                await notify(response)
            await _send_event(call, b"", is_last=True)
        elif response:
            code = response.get("error", {}).get("code") if message.is_modern else None
            await call.reply_json(response, _MODERN_STATUSES.get(code or 0, 200))
        else:
            await call.reply(status=202)


async def _send_event(call: HttpCall, data: bytes, *, is_last: bool = False) -> None:
    call.reply_headers |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
    await call.stream(data, "text/event-stream", is_last=is_last)


async def _ignore(notice: JsonObject) -> None:
    """Drop a notice of progress, as a batch's reply is not a stream."""
