"""Answers MCP's requests, whichever transport brought them."""

import json
import logging
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import TypeVar

import trio

from ollaya.client import Client
from ollaya.core.names import STARTER
from ollaya.mcp import protocol, tools
from ollaya.mcp.protocol import Batch, Id, Message, Refusal
from ollaya.util.errors import OllayaError, traceback_without_text
from ollaya.util.jsontext import JsonObject

log = logging.getLogger("ollaya")

T = TypeVar("T")
Send = Callable[[JsonObject], Awaitable[None]]

# Further calls wait their turn.
_MOST_CALLS = 32
_MODELS = "ollaya://models"
_PRESETS = "ollaya://presets/"
_ABOUT = {
    "capabilities": {"tools": {}, "resources": {}},
    "instructions": (
        "decide gives probabilities for typed questions, from a small local model. Use it to sort, "
        "route and flag. Act on a confident answer, and judge for yourself when one abstains or is "
        "close. These models are not strong enough to be the only check on a dangerous action."
    ),
}
_CACHING = {"ttlMs": 0, "cacheScope": "private"}


class Methods:
    """MCP's methods, and the requests that are running."""

    def __init__(self, default_model: str | None) -> None:
        self._default_model = default_model or STARTER
        # By the client, as far as the transport can tell them apart, and the request's id.
        self._running: dict[tuple[Hashable, Id | None], trio.CancelScope] = {}
        self._calls = trio.CapacityLimiter(_MOST_CALLS)

    async def handle(self, message: Message, client: Hashable, notify: Send) -> JsonObject | None:
        """Return the response, or None for a notification or a request that was cancelled."""
        if message.id is None:
            key = client, protocol.as_id(message.params.get("requestId"))
            if message.method == "notifications/cancelled" and key in self._running:
                self._running[key].cancel()
            return None
        with trio.CancelScope() as scope:
            self._running[client, message.id] = scope
            try:
                return message.reply(await self._result(message, notify))
            except Refusal as refusal:
                return refusal.to_json()
            except OllayaError as error:
                return message.refuse(protocol.INTERNAL, str(error)).to_json()
            except Exception as error:
                log.error("an MCP request hit a bug:\n%s", traceback_without_text(error))
                return message.refuse(protocol.INTERNAL, "internal error; see the log").to_json()
            finally:
                self._running.pop((client, message.id), None)
        return None

    async def handle_batch(self, batch: Batch, client: Hashable, notify: Send) -> list[JsonObject]:
        """Return the responses, in the order of their requests."""
        responses: dict[int, JsonObject | None] = {}

        async def answer(index: int, message: Message) -> None:
            responses[index] = await self.handle(message, client, notify)

        async with trio.open_nursery() as nursery:
            for index, item in enumerate(batch.items):
                if isinstance(item, Refusal):
                    responses[index] = item.to_json()
                else:
                    nursery.start_soon(answer, index, item)
                    # A request is then known before its cancellation.
                    await trio.lowlevel.checkpoint()
        return [response for index in sorted(responses) if (response := responses[index])]

    async def _result(self, message: Message, notify: Send) -> JsonObject:
        caching = _CACHING if message.is_modern else {}
        match message.method:
            case "server/discover":
                return {"supportedVersions": list(protocol.VERSIONS), **_ABOUT, **caching}
            case "initialize":
                version = protocol.agreed_version(message)
                return {"protocolVersion": version, "serverInfo": protocol.SERVER_INFO, **_ABOUT}
            case "ping" if not message.is_modern:
                return {}
            case "tools/list":
                return {"tools": list(tools.TOOLS.values()), **caching}
            case "tools/call":
                return await self._call(message, notify)
            case "resources/list":
                return {"resources": await _on_daemon(_resources), **caching}
            case "resources/templates/list":
                return {"resourceTemplates": [], **caching}
            case "resources/read":
                return {"contents": [await _on_daemon(partial(_read, message))], **caching}
        raise message.refuse(protocol.NO_METHOD, "there is no such method")

    async def _call(self, message: Message, notify: Send) -> JsonObject:
        name = message.params.get("name")
        given = message.params.get("arguments")
        given = {} if given is None else given
        if not (isinstance(name, str) and name in tools.TOOLS and isinstance(given, dict)):
            text = f"a call names one of {', '.join(tools.TOOLS)}, and has an object of arguments"
            raise message.refuse(protocol.INVALID_PARAMS, text)
        is_wanted = True

        async def tell(notice: JsonObject) -> None:
            if is_wanted:
                await notify(notice)

        def report(done: float, total: float | None, text: str) -> None:
            if message.progress_token is not None:
                trio.from_thread.run(tell, message.progress(done, total, text), trio_token=token)

        token = trio.lowlevel.current_trio_token()
        try:
            async with self._calls:
                return await _on_daemon(
                    lambda client: tools.call(client, name, given, self._default_model, report)
                )
        finally:
            is_wanted = False


async def _on_daemon(work: Callable[[Client], T]) -> T:
    """Run `work` with a client in a thread.

    Cancelling it hangs up, which stops the daemon's work.
    """
    client = Client.from_environment(on_start=log.warning)
    try:
        return await trio.to_thread.run_sync(work, client, abandon_on_cancel=True)
    finally:
        client.hang_up()


def _resources(client: Client) -> list[JsonObject]:
    presets = client.call("GET", "/api/presets")["presets"]
    listed = [(_MODELS, "models", "The models on this machine")]
    listed += [(_PRESETS + p["name"], f"preset {p['name']}", p.get("description")) for p in presets]
    return [
        {"uri": uri, "name": name, "description": text or "", "mimeType": "application/json"}
        for uri, name, text in listed
    ]


def _read(message: Message, client: Client) -> JsonObject:
    uri = message.params.get("uri")
    if uri not in [resource["uri"] for resource in _resources(client)]:
        code = protocol.INVALID_PARAMS if message.is_modern else protocol.OLD_NO_RESOURCE
        raise message.refuse(code, "resource not found")
    if uri == _MODELS:
        found = client.call("GET", "/api/tags")
    else:
        name = str(uri).removeprefix(_PRESETS)
        found = client.preset_questions(name)
    text = json.dumps(found, indent=2, ensure_ascii=False)
    return {"uri": uri, "mimeType": "application/json", "text": text}
