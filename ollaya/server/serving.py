"""Deciding, loading and unloading through the server's evaluators. Nothing here knows of HTTP."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import trio

from ollaya.core.jobs import RawResult
from ollaya.core.results import Decision, Usage
from ollaya.models import resolve
from ollaya.pipeline.plan import Decided, Plan
from ollaya.server.scheduling.queued import QueuedPlans, Round
from ollaya.server.scheduling.scheduler import Served
from ollaya.server.state import ServerState
from ollaya.util.errors import OllayaError
from ollaya.util.jsontext import JsonObject


class Prepared(NamedTuple):
    """A request that is planned and ready to wait."""

    first: Round
    keep_alive: float | None


class Outcome(NamedTuple):
    """What came of a request."""

    # One for each state.
    results: list[Decision | OllayaError]
    load_seconds: float
    # Of each model that answered, by name.
    digests: dict[str, str]


def prepare(
    server: ServerState,
    body: JsonObject,
    plans: Sequence[Plan | OllayaError],
    keep_alive: float | None,
) -> Prepared:
    """Queue the plans. Call it where the body is parsed, so that no parsed state has to wait."""
    first = Round.of(dict(enumerate(plans)))
    for queued in first.waiting:
        server.evaluator_for(queued.model).note_request(body)
    return Prepared(first, keep_alive)


async def carry_out(
    server: ServerState, prepared: Prepared, hold: Callable[[int], None]
) -> Outcome:
    """Take every state through its steps. `hold` is told how many bytes are waiting."""
    current, load_seconds, digests = prepared.first, 0.0, dict[str, str]()
    while current.waiting:
        hold(sum(queued.size for queued in current.waiting))
        served = [await _evaluate(server, each, prepared.keep_alive) for each in current.waiting]
        load_seconds += sum(each.load_seconds for each in served)
        digests |= {str(each.model.name): each.model.digest for each in current.waiting}
        next_round = partial(_next_round, current, served)
        # A thousand decisions take long enough to hold up other clients.
        if sum(len(each.results) for each in served) > 1:
            current = await trio.to_thread.run_sync(next_round, limiter=server.budget.parser)
        else:
            current = next_round()
    results = [
        result.decision if isinstance(result, Decided) else result
        for _, result in sorted(current.done.items())
    ]
    return Outcome(results, load_seconds, digests)


async def load_or_unload(server: ServerState, name: str, keep_alive: float | None) -> Outcome:
    """Load a model or a router's targets, or with a `keep_alive` of 0 unload them and fallbacks."""
    asked, load_seconds = resolve.find(server.store, name), 0.0
    if keep_alive == 0:
        models = resolve.all_answering_models(server.store, asked, skip_missing=True)
    else:
        models = resolve.answering_models(server.store, asked)
    await server.follow_store(leave_unloaded=[model.digest for model in models])
    for model in models:
        if keep_alive == 0:
            await server.evaluator_for(model).unload(model)
        else:
            load_seconds += await server.evaluator_for(model).load(model, keep_alive)
    no_answers = Decision(
        model=str(asked.name),
        answers={},
        usage=Usage(input_tokens=0, output_tokens=0),
        routing=None,
        state_truncated=False,
        eval_duration=0,
    )
    return Outcome([no_answers], load_seconds, {})


async def _evaluate(server: ServerState, queued: QueuedPlans, keep_alive: float | None) -> Served:
    model, name = queued.model, str(queued.model.name)
    try:
        served = await server.evaluator_for(model).evaluate(model, queued.jobs, keep_alive)
    except OllayaError as error:
        server.metrics.decisions[name, error.code] += len(queued.outlines)
        raise
    for result in served.results:
        server.metrics.decisions[name, "ok" if isinstance(result, RawResult) else result.code] += 1
        if isinstance(result, RawResult):
            server.metrics.evaluations.observe(name, result.nanoseconds / 1e9)
    return served


def _next_round(current: Round, served: Sequence[Served]) -> Round:
    latest: dict[int, Decided | Plan | OllayaError] = dict(current.done)
    for queued, each in zip(current.waiting, served, strict=True):
        latest |= queued.advanced(each.results)
    return Round.of(latest)
