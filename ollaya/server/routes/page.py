"""The page at `/ui`: its files, as they are in the package."""

from importlib.resources import files
from pathlib import PurePosixPath

from ollaya.server.http.call import HttpCall
from ollaya.server.http.guards import PAGE
from ollaya.server.state import ServerState
from ollaya.util.errors import NotFound

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    # Trusted types with no policy make the browser refuse any HTML that is built from a string.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


async def index(server: ServerState, call: HttpCall) -> None:
    await _reply_with(call, "index.html")


async def file(server: ServerState, call: HttpCall) -> None:
    if name := call.path.removeprefix(f"{PAGE}/"):
        await _reply_with(call, name)
    else:
        # The page's links are relative, so that it works under a proxy's path too.
        call.reply_headers["location"] = f"..{PAGE}"
        await call.reply(status=308)


async def _reply_with(call: HttpCall, name: str) -> None:
    listed = {each.name: each for each in (files("ollaya.server") / "page").iterdir()}
    if name not in listed or not (kind := _TYPES.get(PurePosixPath(name).suffix)):
        raise NotFound("no such path")
    call.reply_headers |= _HEADERS
    await call.reply(listed[name].read_bytes(), kind)
