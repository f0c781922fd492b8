"""Deciding about one state or many, loading and unloading."""

import math
import re
import time

import trio

from ollaya.core.requests import (
    DecideRequest,
    parse_batch,
    parse_decide,
    parse_system_one,
    with_default_model,
)
from ollaya.core.results import Decision
from ollaya.core.wire import decision_json, system_one_json
from ollaya.pipeline.plan import Planner
from ollaya.server import serving
from ollaya.server.http.call import HttpCall
from ollaya.server.serving import Prepared, Reply
from ollaya.server.state import ServerState
from ollaya.util import jsontext
from ollaya.util.durations import timestamp
from ollaya.util.errors import InvalidRequest, Issue, OllayaError
from ollaya.util.jsontext import JsonObject

_TIMEOUT_HEADER = "X-Ollaya-Timeout-Ms"


async def native(server: ServerState, call: HttpCall) -> None:
    def prepare(body: JsonObject) -> Prepared | DecideRequest:
        request = parse_decide(with_default_model(body, server.settings.default_model))
        if request.state is None:
            return request
        return _prepare_one(server, call, body, request, may_truncate=True)

    request = await call.parse(prepare, takes_images=True)
    if isinstance(request, Prepared):
        reason = "decide"
        reply = await _carry_out(server, call, request)
    else:
        reason = "unload" if request.keep_alive == 0 else "load"
        async with call.while_connected():
            reply = await serving.load_or_unload(server, request.model, request.keep_alive)
    body = decision_json(_only_decision(reply)) | {"done_reason": reason}
    await call.reply_json(body | _timings(call, reply))


async def system_one(server: ServerState, call: HttpCall) -> None:
    prepared = await call.parse(
        lambda body: _prepare_one(server, call, body, parse_system_one(body), may_truncate=False),
        takes_images=True,
        takes_parts=True,
    )
    reply = await _carry_out(server, call, prepared)
    await call.reply_json(system_one_json(_only_decision(reply)))


async def batch(server: ServerState, call: HttpCall) -> None:
    def prepare(body: JsonObject) -> Prepared:
        request, states = parse_batch(with_default_model(body, server.settings.default_model))
        plans = Planner(server.store, request).plan_many(states)
        return serving.prepare(server, body, plans, request)

    reply = await _carry_out(server, call, await call.parse(prepare, takes_images=True))
    timings = _timings(call, reply)
    # A thousand decisions take long enough to hold up other clients.
    body = await trio.to_thread.run_sync(_batch_body, reply, timings, limiter=server.budget.parser)
    await call.reply(body, "application/json")


def _prepare_one(
    server: ServerState,
    call: HttpCall,
    body: JsonObject,
    request: DecideRequest,
    *,
    may_truncate: bool,
) -> Prepared:
    assert request.state is not None
    # The names under which other servers have sent this request on.
    via = re.findall(r"ollaya-[0-9a-f]{16}", call.headers.get("via", ""))
    plan = Planner(server.store, request, may_truncate=may_truncate, via=via).plan(request.state)
    return serving.prepare(server, body, [plan], request)


async def _carry_out(server: ServerState, call: HttpCall, prepared: Prepared) -> Reply:
    async with call.while_connected():
        return await serving.carry_out(server, prepared, call.hold_only, _deadline(call))


def _deadline(call: HttpCall) -> float:
    """Return when the client stops waiting, counted from the request's arrival."""
    given = call.headers.get(_TIMEOUT_HEADER.lower())
    if given is None:
        return math.inf
    if not re.fullmatch(r"[0-9]{1,15}", given.strip()):
        raise InvalidRequest.of(Issue((), f"{_TIMEOUT_HEADER} must be a number of milliseconds"))
    return call.arrived + int(given) / 1000


def _only_decision(reply: Reply) -> Decision:
    (result,) = reply.results
    if isinstance(result, OllayaError):
        raise result
    return result


def _timings(call: HttpCall, reply: Reply) -> JsonObject:
    decisions = (result for result in reply.results if isinstance(result, Decision))
    return {
        "created_at": timestamp(time.time()),
        "total_duration": int((trio.current_time() - call.arrived) * 1e9),
        "load_duration": int(reply.load_seconds * 1e9),
        "eval_duration": sum(decision.eval_duration for decision in decisions),
    }


def _batch_body(reply: Reply, timings: JsonObject) -> bytes:
    results = [
        result.to_json()
        if isinstance(result, OllayaError)
        else decision_json(result) | {"eval_duration": result.eval_duration}
        for result in reply.results
    ]
    return jsontext.compact({"results": results, "digests": reply.digests, **timings})
