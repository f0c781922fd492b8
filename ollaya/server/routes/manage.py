"""Changing the store."""

import os
import re
from collections.abc import Callable, Hashable
from functools import partial

import trio
from attrs import field, frozen

from ollaya.core.requests import NamedModel, model_name, writable_name
from ollaya.server.http.call import HttpCall, OnLine
from ollaya.server.state import ServerState
from ollaya.settings import hub_token_headers
from ollaya.sources import create as creating
from ollaya.sources import library
from ollaya.sources import pull as pulling
from ollaya.sources.web import Web
from ollaya.store.progress import Progress
from ollaya.util.errors import Issue
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, expect, validate, wire


@frozen
class PullRequest(NamedModel):
    """The body of `/api/pull`."""

    insecure: bool = False
    stream: bool = True
    # Whether the reply comes at once, and the pull goes on among the server's downloads.
    background: bool = False


@frozen(kw_only=True)
class CreateRequest(creating.Changes):
    """The body of `/api/create`."""

    base: str = field(metadata=wire(model_name, "from"))
    stream: bool = True


def _remote_name(raw: object) -> str:
    if not re.fullmatch(r"[!-~]{1,200}", name := expect(str, raw)) or "://" in name:
        raise Fault("expected a model's name on that server; its address is OLLAYA_REMOTE_URL")
    return name


@frozen(kw_only=True)
class CreateRemoteRequest(creating.Changes):
    """The body of `/api/create` that has `remote` in place of `from`."""

    remote: str = field(metadata=wire(_remote_name))
    stream: bool = True


def _create_request(body: JsonObject) -> CreateRequest | CreateRemoteRequest:
    if body.get("remote") is None:
        return validate(body, CreateRequest)
    both = [Issue(("remote",), "give either from or remote, not both")] if body.get("from") else []
    return validate(body, CreateRemoteRequest, both)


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
    work = partial(pulling.pull, server.store, name, web=web)
    if request.background:
        size = await trio.to_thread.run_sync(library.download_size, name)
        server.downloads.start(str(name), size, partial(_follow, server, name, work))
        await call.reply_json({"status": "started"})
    else:
        await call.reply_after(partial(_follow, server, name, work), request.stream)


async def downloads(server: ServerState, call: HttpCall) -> None:
    await call.reply_json({"downloads": server.downloads.report()})


async def cancel_download(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(lambda body: validate(body, NamedModel))
    server.downloads.cancel(str(server.settings.name(request.model)))
    await call.reply()


async def create(server: ServerState, call: HttpCall) -> None:
    request = await call.parse(_create_request)
    if isinstance(request, CreateRequest):
        work = partial(creating.create, server.store, request.base, request)
    else:
        work = partial(creating.create_remote, server.store, request.remote, request)
    await call.reply_after(partial(_follow, server, object(), work), request.stream)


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


async def _follow(
    server: ServerState, key: Hashable, work: Callable[[Progress], None], on_line: OnLine
) -> JsonObject:
    await server.operations.follow(key, work, on_line)
    with trio.CancelScope(shield=True):
        await server.follow_store()
    return {}
