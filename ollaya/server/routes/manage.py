"""Changing the store."""

import os
from collections.abc import Callable, Hashable

import trio
from attrs import field, frozen

from ollaya.core.requests import NamedModel, model_name, writable_name
from ollaya.server.http.call import HttpCall, OnLine
from ollaya.server.state import ServerState
from ollaya.settings import hub_token_headers
from ollaya.sources import create as creating
from ollaya.sources import pull as pulling
from ollaya.sources.web import Web
from ollaya.store.progress import Progress
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate, wire


@frozen
class PullRequest(NamedModel):
    """The body of `/api/pull`."""

    insecure: bool = False
    stream: bool = True


@frozen(kw_only=True)
class CreateRequest(creating.Changes):
    """The body of `/api/create`."""

    base: str = field(metadata=wire(model_name, "from"))
    stream: bool = True


@frozen
class CopyRequest:
    """The body of `/api/copy`."""

    source: str = field(metadata=wire(model_name))
    destination: str = field(metadata=wire(writable_name))


async def pull(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, PullRequest))
    name = server.settings.name(request.model)
    # Looked up again, as the server's user may have logged in since it started.
    web = Web(server.settings.with_tokens(hub_token_headers(os.environ) | call.headers))
    await _run_with_progress(
        server,
        call,
        name,
        request.stream,
        lambda progress: pulling.pull(server.store, name, progress, web),
    )


async def create(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, CreateRequest))
    await _run_with_progress(
        server,
        call,
        object(),
        request.stream,
        lambda progress: creating.create(server.store, request.base, request, progress),
    )


async def copy(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, CopyRequest))
    source, destination = map(server.settings.name, (request.source, request.destination))
    await trio.to_thread.run_sync(server.store.copy, source, destination)
    await server.follow_store()
    await call.reply()


async def delete(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedModel))
    name = server.settings.name(request.model)
    await server.scheduler.wait_for_load(name)
    await trio.to_thread.run_sync(server.store.delete, name)
    await server.follow_store()
    await call.reply()


async def _run_with_progress(
    server: ServerState,
    call: HttpCall,
    key: Hashable,
    stream: bool,
    work: Callable[[Progress], None],
) -> None:
    async def follow(on_line: OnLine) -> JsonObject:
        await server.operations.follow(key, work, on_line)
        with trio.CancelScope(shield=True):
            await server.follow_store()
        return {}

    await call.reply_after(follow, stream)
