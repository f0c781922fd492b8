"""Deciding, loading and unloading."""

import json
import time
from typing import NamedTuple

import trio

from ollaya.decision.jobs import Job
from ollaya.decision.requests import DecideRequest, parse_decide, parse_system_one
from ollaya.durations import timestamp
from ollaya.errors import OllayaError
from ollaya.jsontext import JsonObject
from ollaya.server.exchange import Exchange
from ollaya.server.parking import Parked, park
from ollaya.server.scheduler import Served
from ollaya.server.scripted import Rules
from ollaya.server.state import ServerState
from ollaya.store import resolve
from ollaya.validation import validate


async def native(server: ServerState, exchange: Exchange) -> None:
    request = await exchange.parse(lambda body: _prepare(server, body, parse_decide(body), True))
    if isinstance(request, DecideRequest):
        response = await _load_or_unload(server, exchange, request)
    else:
        plan, served = await _decide(server, exchange, request)
        response = plan.response(served.evaluation)
        response |= _ending(exchange, "decide", served.load_seconds, served.evaluation.nanoseconds)
    await exchange.reply_json(response)


async def system_one(server: ServerState, exchange: Exchange) -> None:
    request = await exchange.parse(
        lambda body: _prepare(server, body, parse_system_one(body), False)
    )
    assert isinstance(request, _Asked)
    plan, served = await _decide(server, exchange, request)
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


class _Asked(NamedTuple):
    parked: Parked
    keep_alive: float | None


def _prepare(
    server: ServerState, body: JsonObject, request: DecideRequest, may_truncate: bool
) -> _Asked | DecideRequest:
    """Runs where the body is parsed, so that the parsed form is gone before any wait."""
    if request.state is None:
        return request
    plan = resolve.plan(server.store, request, may_truncate=may_truncate)
    if script := server.script_of(plan.model):
        script.requests.append(body)
    return _Asked(park(plan), request.keep_alive)


async def _decide(
    server: ServerState, exchange: Exchange, request: _Asked
) -> tuple[resolve.Plan, Served]:
    parked, model = request.parked, request.parked.outline.model
    try:
        exchange.hold_only(parked.size)
        if script := server.script_of(model):
            served = Served(script.evaluate(Job.from_json(json.loads(parked.job))))
        else:
            if not server.scheduler.is_loaded(model.digest):
                await server.follow_store()
            async with exchange.while_connected():
                served = await server.scheduler.run(model, parked.job, request.keep_alive)
    except OllayaError as error:
        server.metrics.decisions[str(model.name), error.code] += 1
        raise
    server.metrics.decisions[str(model.name), "ok"] += 1
    server.metrics.evaluations.observe(str(model.name), served.evaluation.nanoseconds / 1e9)
    return parked.resume(), served


async def _load_or_unload(
    server: ServerState, exchange: Exchange, request: DecideRequest
) -> JsonObject:
    asked, load_seconds = resolve.find(server.store, request.model), 0.0
    found = resolve.answering_models(server.store, asked, skip_missing=request.keep_alive == 0)
    models = [model for model in found if not server.script_of(model)]
    await server.follow_store(leave_unloaded=[model.digest for model in models])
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
