"""The ASGI application: guards, then the route, and every failure as an error body."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import trio

from ollaya.server.http.call import HttpCall, Receive, Send
from ollaya.server.http.guards import PAGE, Guards
from ollaya.server.routes import (
    decide,
    inspect,
    labelling,
    manage,
    page,
    presets,
    projects,
    review,
    script,
    service,
)
from ollaya.server.state import ServerState
from ollaya.util.errors import (
    Abandoned,
    Forbidden,
    MethodNotAllowed,
    NotFound,
    NotImplementedRoute,
    OllayaError,
    traceback_without_text,
)

log = logging.getLogger("ollaya")

Handler = Callable[[ServerState, HttpCall], Awaitable[None]]

_BLOBS = "/api/blobs/{digest}"
_PAGE_FILES = f"{PAGE}/{{file}}"
# The routes that stand for every path that starts so.
_BY_START = {"/api/blobs/": _BLOBS, f"{PAGE}/": _PAGE_FILES}
_OLLAMA_ONLY = ("/api/generate", "/api/chat", "/api/embed", "/api/embeddings")
ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


async def _reserved(server: ServerState, call: HttpCall) -> None:
    raise NotImplementedRoute(
        "Ollaya does not push models or take blobs; `ollaya export` carries a model"
    )


# These hold users' rows, states or labels.
_PRIVATE_ROUTES: dict[str, dict[str, Handler]] = {
    "/api/activity": {"GET": service.activity},
    "/api/projects": {"GET": projects.list_all},
    "/api/projects/create": {"POST": projects.create},
    "/api/projects/show": {"POST": projects.show},
    "/api/projects/update": {"POST": projects.update},
    "/api/projects/header": {"POST": projects.header},
    "/api/projects/rows": {"POST": labelling.rows},
    "/api/projects/rename": {"POST": labelling.rename},
    "/api/projects/next": {"POST": labelling.next_rows},
    "/api/projects/label": {"POST": labelling.label},
    "/api/projects/skip": {"POST": labelling.skip},
    "/api/projects/undo": {"POST": labelling.undo},
    "/api/projects/estimates": {"POST": labelling.estimates},
    "/api/projects/teach": {"POST": projects.teach},
    "/api/projects/answer": {"POST": projects.answer},
    "/api/projects/download": {"POST": projects.download},
    "/api/projects/delete": {"DELETE": projects.delete},
    "/api/review/show": {"POST": review.show},
    "/api/review/rows": {"POST": review.rows},
    "/api/review/groups": {"POST": review.groups},
    "/api/review/keep": {"POST": review.keep},
    "/api/review/photo": {"POST": review.photo},
    "/api/review/correct": {"POST": review.correct},
    "/api/review/teach": {"POST": review.teach},
    "/api/review/clear": {"DELETE": review.clear},
}
ROUTES: dict[str, dict[str, Handler]] = {
    "/": {"GET": service.root, "HEAD": service.root},
    "/api/version": {"GET": service.version},
    "/api/server": {"GET": service.about},
    "/api/ready": {"GET": service.ready},
    "/metrics": {"GET": service.metrics},
    "/api/decide": {"POST": decide.native},
    "/api/decide/batch": {"POST": decide.batch},
    "/v1/systemone": {"POST": decide.system_one},
    "/v1/decisions": {"POST": decide.system_one},
    "/v1/models": {"GET": inspect.typesafe_models},
    "/api/tags": {"GET": inspect.tags},
    "/api/library": {"GET": inspect.pullable},
    "/api/ps": {"GET": inspect.running},
    "/api/show": {"POST": inspect.show},
    "/api/pull": {"POST": manage.pull},
    "/api/downloads": {"GET": manage.downloads, "DELETE": manage.cancel_download},
    "/api/create": {"POST": manage.create},
    "/api/copy": {"POST": manage.copy},
    "/api/delete": {"DELETE": manage.delete},
    "/api/presets": {"GET": presets.list_all},
    "/api/presets/create": {"POST": presets.create},
    "/api/presets/show": {"POST": presets.show},
    "/api/presets/delete": {"DELETE": presets.delete},
    PAGE: {"GET": page.index},
    _PAGE_FILES: {"GET": page.file},
    **_PRIVATE_ROUTES,
    "/api/push": {"POST": _reserved},
    _BLOBS: {"HEAD": _reserved, "POST": _reserved},
}
SCRIPT_ROUTES: dict[str, dict[str, Handler]] = {
    "/api/script": {
        "GET": script.script_requests,
        "POST": script.extend_script,
        "DELETE": script.reset_script,
    }
}
_WRITERS = {
    *(manage.pull, manage.create, manage.copy, manage.delete, presets.create, presets.delete),
    *(projects.create, projects.update, projects.teach, projects.answer, projects.delete),
    *(labelling.next_rows, labelling.label, labelling.skip, labelling.undo, labelling.estimates),
    *(manage.cancel_download, projects.header, labelling.rename),
    *(review.keep, review.correct, review.teach, review.clear),
}


async def answer_other_scopes(scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        # hypercorn crashes if the lifespan scope returns before it is told to.
        for _ in "startup", "shutdown":
            await send({"type": f"{(await receive())['type']}.complete"})


class App:
    """The server's ASGI application."""

    def __init__(self, server: ServerState) -> None:
        self._server = server
        self._guards = Guards(server.settings, has_page=True)
        self._routes = ROUTES | SCRIPT_ROUTES if server.script else ROUTES

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._serve(HttpCall(scope, receive, send, self._server.budget))
        else:
            await answer_other_scopes(scope, receive, send)

    async def _serve(self, call: HttpCall) -> None:
        failure = None
        try:
            if self._guards.admit(call):
                await self._route(call)(self._server, call)
            else:
                await call.reply(status=204)
        except Abandoned:
            pass
        except OllayaError as error:
            failure = error.status, error.to_json()
            if error.status in (500, 502):
                log.error("request %s: %s", call.id, error)
        except Exception as error:
            log.error("request %s hit a bug:\n%s", call.id, traceback_without_text(error))
            failure = (
                500,
                OllayaError(f"internal error; the log has it under {call.id}").to_json(),
            )
        finally:
            call.release()
        if failure and call.status:
            await call.end_stream(failure[1])
        elif failure:
            call.reply_headers |= ERROR_HEADERS.get(failure[0], {})
            await call.reply_json(failure[1], failure[0])
        # An unknown path or method is the client's own text, so it stays out of the log.
        is_known = call.method in self._routes.get(call.path, ())
        log.debug(
            "request %s: %s: %s in %.1f ms",
            call.id,
            f"{call.method} {call.path}" if is_known else "(no route)",
            call.status,
            (trio.current_time() - call.arrived) * 1000,
        )

    def _route(self, call: HttpCall) -> Handler:
        starts = (route for start, route in _BY_START.items() if call.path.startswith(start))
        methods = self._routes.get(next(starts, call.path))
        if call.path in _OLLAMA_ONLY:
            raise NotFound("decision models neither generate nor embed; use /api/decide")
        if not methods:
            raise NotFound("no such path")
        if call.method not in methods:
            call.reply_headers["allow"] = ", ".join(methods)
            raise MethodNotAllowed(f"this path takes {' or '.join(methods)}")
        if call.path in _PRIVATE_ROUTES:
            self._guards.admit_to_private(call)
        if self._server.settings.read_only and methods[call.method] in _WRITERS:
            raise Forbidden("this server is read-only (OLLAYA_READ_ONLY)")
        return methods[call.method]
