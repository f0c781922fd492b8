"""`/api/script`: the test double's rules, and the requests that it got."""

from ollaya.server.http.call import Exchange
from ollaya.server.scripted.script import Rules
from ollaya.server.state import ServerState
from ollaya.util.validation import validate


async def script_requests(server: ServerState, exchange: Exchange) -> None:
    assert server.script
    await exchange.reply_json({"requests": list(server.script.requests)})


async def extend_script(server: ServerState, exchange: Exchange) -> None:
    assert server.script
    added = await exchange.parse(lambda body: validate(body, Rules))
    server.script.extend(added)
    await exchange.reply()


async def reset_script(server: ServerState, exchange: Exchange) -> None:
    assert server.script
    server.script.reset()
    await exchange.reply()
