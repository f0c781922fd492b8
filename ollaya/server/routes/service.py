"""For health checks and monitoring."""

import time

from attrs import field, frozen

from ollaya import __version__
from ollaya.core.requests import model_name
from ollaya.server.activity import SPANS
from ollaya.server.http.call import HttpCall
from ollaya.server.state import ServerState
from ollaya.util import limits, machine
from ollaya.util.errors import NotReady
from ollaya.util.validation import only, validate, wire


@frozen
class _ActivityQuery:
    span: str = field(default="hour", metadata=only(*SPANS))
    model: str | None = field(default=None, metadata=wire(model_name))
    fit: str = field(default="false", metadata=only("true", "false"))


async def root(server: ServerState, call: HttpCall) -> None:
    await call.reply(b"Ollaya is running", "text/plain; charset=utf-8")


async def version(server: ServerState, call: HttpCall) -> None:
    await call.reply_json({"version": __version__})


async def about(server: ServerState, call: HttpCall) -> None:
    await call.reply_json(
        {
            "version": __version__,
            "read_only": server.settings.read_only,
            "available_memory": machine.available_memory(),
            "most_upload_bytes": limits.UPLOAD_BYTES,
        }
    )


async def activity(server: ServerState, call: HttpCall) -> None:
    query = validate(call.query, _ActivityQuery)
    model = query.model and str(server.settings.name(query.model))
    report = server.activity.report(SPANS[query.span], time.time(), model, fits=query.fit == "true")
    await call.reply_json(report)


async def ready(server: ServerState, call: HttpCall) -> None:
    await server.follow_store()
    if unready := server.preloads.check():
        raise NotReady("; ".join(f"{name}: {reason}" for name, reason in unready.items()))
    await call.reply_json({"status": "ready"})


async def metrics(server: ServerState, call: HttpCall) -> None:
    await server.follow_store()
    text = await server.metrics.render(server.scheduler)
    await call.reply(text.encode(), "text/plain; version=0.0.4; charset=utf-8")
