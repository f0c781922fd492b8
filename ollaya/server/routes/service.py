"""For health checks and monitoring."""

from ollaya import __version__
from ollaya.server.http.call import HttpCall
from ollaya.server.state import ServerState
from ollaya.util.errors import NotReady


async def root(server: ServerState, call: HttpCall) -> None:
    await call.reply(b"Ollaya is running", "text/plain; charset=utf-8")


async def version(server: ServerState, call: HttpCall) -> None:
    await call.reply_json({"version": __version__})


async def ready(server: ServerState, call: HttpCall) -> None:
    await server.follow_store()
    if unready := server.preloads.check():
        raise NotReady("; ".join(f"{name}: {reason}" for name, reason in unready.items()))
    await call.reply_json({"status": "ready"})


async def metrics(server: ServerState, call: HttpCall) -> None:
    await server.follow_store()
    text = await server.metrics.render(server.scheduler)
    await call.reply(text.encode(), "text/plain; version=0.0.4; charset=utf-8")
