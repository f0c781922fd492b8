"""Deciding, loading and unloading."""

import time
from collections.abc import Callable

import trio

from ollaya.decision.requests import DecideRequest, parse_decide, parse_system_one
from ollaya.durations import timestamp
from ollaya.errors import OllayaError
from ollaya.jsontext import JsonObject
from ollaya.server.exchange import Exchange
from ollaya.server.scheduler import Served
from ollaya.server.scripted import Rules
from ollaya.server.state import ServerState
from ollaya.store import resolve
from ollaya.validation import validate


async def native(server: ServerState, exchange: Exchange) -> None:
    body, request = await _parse(exchange, parse_decide)
    if request.state is None:
        response = await _load_or_unload(server, exchange, request)
    else:
        plan, served = await _decide(server, exchange, request, body, may_truncate=True)
        response = plan.response(served.evaluation)
        response |= _ending(exchange, "decide", served.load_seconds, served.evaluation.nanoseconds)
    await exchange.reply_json(response)


async def system_one(server: ServerState, exchange: Exchange) -> None:
    body, request = await _parse(exchange, parse_system_one)
    plan, served = await _decide(server, exchange, request, body, may_truncate=False)
    response = plan.response(served.evaluation)
    await exchange.reply_json({key: response[key] for key in ("model", "answers", "usage")})


async def script_requests(server: ServerState, exchange: Exchange) -> None:
    assert server.script
    await exchange.reply_json({"requests": list(server.script.requests)})


async def extend_script(server: ServerState, exchange: Exchange) -> None:
    assert server.script
    added = await exchange.parse(lambda body: validate(body, Rules))
    server.script.rules += added.rules
    await exchange.reply()


async def reset_script(server: ServerState, exchange: Exchange) -> None:
    assert server.script
    server.script.reset()
    await exchange.reply()


async def _parse(
    exchange: Exchange, check: Callable[[JsonObject], DecideRequest]
) -> tuple[JsonObject, DecideRequest]:
    return await exchange.parse(lambda body: (body, check(body)))


async def _decide(
    server: ServerState,
    exchange: Exchange,
    request: DecideRequest,
    body: JsonObject,
    *,
    may_truncate: bool,
) -> tuple[resolve.Plan, Served]:
    plan = resolve.plan(server.store, request, may_truncate=may_truncate)
    try:
        if script := server.script_of(plan.model):
            script.requests.append(body)
            served = Served(script.evaluate(plan.job))
        else:
            async with exchange.while_connected():
                served = await server.scheduler.run(plan.model, plan.job, request.keep_alive)
    except OllayaError as error:
        server.metrics.decisions[plan.job.model, error.code] += 1
        raise
    server.metrics.decisions[plan.job.model, "ok"] += 1
    server.metrics.evaluations.observe(plan.job.model, served.evaluation.nanoseconds / 1e9)
    return plan, served


async def _load_or_unload(
    server: ServerState, exchange: Exchange, request: DecideRequest
) -> JsonObject:
    asked, load_seconds = resolve.find(server.store, request.model), 0.0
    found = resolve.answering_models(server.store, asked, skip_missing=request.keep_alive == 0)
    models = [model for model in found if not server.script_of(model)]
    async with exchange.while_connected():
        for model in models:
            if request.keep_alive == 0:
                await server.scheduler.unload(model.digest)
            else:
                load_seconds += (
                    await server.scheduler.run(model, None, request.keep_alive)
                ).load_seconds
    return {
        "model": str(asked.name),
        "answers": {},
        "usage": {"input_tokens": 0, "output_tokens": 0},
        "routing": None,
        "state_truncated": False,
    } | _ending(exchange, "unload" if request.keep_alive == 0 else "load", load_seconds, 0)


def _ending(
    exchange: Exchange, reason: str, load_seconds: float, eval_nanoseconds: int
) -> JsonObject:
    return {
        "done_reason": reason,
        "created_at": timestamp(time.time()),
        "total_duration": int((trio.current_time() - exchange.arrived) * 1e9),
        "load_duration": int(load_seconds * 1e9),
        "eval_duration": eval_nanoseconds,
    }
