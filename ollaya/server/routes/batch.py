"""Deciding about many states in one request."""

from typing import NamedTuple

import trio

from ollaya.core.answers import decision_json
from ollaya.core.requests import parse_batch, with_default_model
from ollaya.core.results import Decision
from ollaya.pipeline.plan import Planner, by_model
from ollaya.server import serving
from ollaya.server.http.call import Exchange
from ollaya.server.routes.decide import timings
from ollaya.server.scheduling.scheduler import Served
from ollaya.server.state import ServerState
from ollaya.util import jsontext
from ollaya.util.errors import OllayaError
from ollaya.util.jsontext import JsonObject


class _Batch(NamedTuple):
    # By the state's place in the request.
    errors: dict[int, OllayaError]
    # A router's states go to several models.
    parts: list[tuple[list[int], serving.Parked]]


async def decide_batch(server: ServerState, exchange: Exchange) -> None:
    batch = await exchange.parse(lambda body: _prepare(server, body))
    exchange.hold_only(sum(parked.size for _, parked in batch.parts))
    async with exchange.while_connected():
        served = [await serving.evaluate(server, parked) for _, parked in batch.parts]
    spent = timings(
        exchange,
        sum(each.load_seconds for each in served),
        sum(getattr(result, "nanoseconds", 0) for each in served for result in each.results),
    )
    # A thousand decisions take long enough to hold up other clients.
    body = await trio.to_thread.run_sync(_reply, batch, served, spent, limiter=server.budget.parser)
    await exchange.reply(body, "application/json")


def _prepare(server: ServerState, body: JsonObject) -> _Batch:
    request, states = parse_batch(with_default_model(body, server.settings.default_model))
    plans = Planner(server.store, request).plan_many(states)
    parts = []
    for group in by_model(plans):
        parked = serving.park(list(group.values()), request.keep_alive)
        parts.append((list(group), parked))
        if script := server.script_of(parked.outline.model):
            script.requests.append(body)
    return _Batch({i: each for i, each in enumerate(plans) if isinstance(each, OllayaError)}, parts)


def _reply(batch: _Batch, served: list[Served], spent: JsonObject) -> bytes:
    found: dict[int, Decision | OllayaError] = dict(batch.errors)
    for (places, parked), each in zip(batch.parts, served, strict=True):
        found |= zip(places, parked.conclude(each), strict=True)
    results = [
        result.to_json()
        if isinstance(result, OllayaError)
        else decision_json(result) | {"eval_duration": result.eval_duration}
        for _, result in sorted(found.items())
    ]
    digests = {parked.outline.job.model: parked.outline.model.digest for _, parked in batch.parts}
    return jsontext.compact({"results": results, "digests": digests, **spent})
