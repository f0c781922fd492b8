"""Deciding, loading and unloading."""

import time

import trio

from ollaya.core.answers import decision_json, system_one_json
from ollaya.core.requests import DecideRequest, parse_decide, parse_system_one, with_default_model
from ollaya.core.results import Decision
from ollaya.pipeline.plan import Planner
from ollaya.server import serving
from ollaya.server.http.call import Exchange
from ollaya.server.scripted.script import Rules
from ollaya.server.serving import Parked
from ollaya.server.state import ServerState
from ollaya.util.durations import timestamp
from ollaya.util.errors import OllayaError
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import validate


async def native(server: ServerState, exchange: Exchange) -> None:
    def prepare(body: JsonObject) -> Parked | DecideRequest:
        request = parse_decide(with_default_model(body, server.settings.default_model))
        return request if request.state is None else _park(server, body, request, may_truncate=True)

    request = await exchange.parse(prepare)
    if isinstance(request, Parked):
        reason, (decision, load_seconds) = "decide", await _decide(server, exchange, request)
    else:
        reason = "unload" if request.keep_alive == 0 else "load"
        async with exchange.while_connected():
            decision, load_seconds = await serving.load_or_unload(
                server, request.model, request.keep_alive
            )
    spent = timings(exchange, load_seconds, decision.eval_duration)
    await exchange.reply_json(decision_json(decision) | {"done_reason": reason} | spent)


async def system_one(server: ServerState, exchange: Exchange) -> None:
    parked = await exchange.parse(
        lambda body: _park(server, body, parse_system_one(body), may_truncate=False),
        takes_parts=True,
    )
    await exchange.reply_json(system_one_json((await _decide(server, exchange, parked))[0]))


def timings(exchange: Exchange, load_seconds: float, eval_duration: int) -> JsonObject:
    return {
        "created_at": timestamp(time.time()),
        "total_duration": int((trio.current_time() - exchange.arrived) * 1e9),
        "load_duration": int(load_seconds * 1e9),
        "eval_duration": eval_duration,
    }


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


def _park(
    server: ServerState, body: JsonObject, request: DecideRequest, *, may_truncate: bool
) -> Parked:
    """Runs where the body is parsed, so that the parsed form is gone before any wait."""
    assert request.state is not None
    planned = Planner(server.store, request, may_truncate=may_truncate).plan(request.state)
    if script := server.script_of(planned.model):
        script.requests.append(body)
    return serving.park([planned], request.keep_alive)


async def _decide(
    server: ServerState, exchange: Exchange, parked: Parked
) -> tuple[Decision, float]:
    """Also gives the seconds spent on loading."""
    exchange.hold_only(parked.size)
    async with exchange.while_connected():
        served = await serving.evaluate(server, parked)
    (result,) = parked.conclude(served)
    if isinstance(result, OllayaError):
        raise result
    return result, served.load_seconds
