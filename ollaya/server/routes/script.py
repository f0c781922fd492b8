"""`/api/script`: the test double's rules, and the requests that it got."""

from ollaya.server.http.call import HttpCall
from ollaya.server.scripted.script import Rules
from ollaya.server.state import ServerState
from ollaya.util.validation import validate


async def script_requests(server: ServerState, call: HttpCall) -> None:
    assert server.script
    await call.reply_json({"requests": list(server.script.requests)})


async def extend_script(server: ServerState, call: HttpCall) -> None:
    assert server.script
    added = await call.parse(lambda body: validate(body, Rules))
    server.script.extend(added)
    await call.reply()


async def reset_script(server: ServerState, call: HttpCall) -> None:
    assert server.script
    server.script.reset()
    await call.reply()
