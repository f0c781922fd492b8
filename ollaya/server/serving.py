"""Deciding, loading and unloading through the server's evaluators. Nothing here knows of HTTP."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import trio

from ollaya.core.requests import DecideRequest
from ollaya.core.results import Decision, FieldsRead, Usage
from ollaya.models import resolve
from ollaya.pipeline.plan import Decided, Plan
from ollaya.server.events import DecideEvent, Evaluation, Tally
from ollaya.server.scheduling.queued import QueuedPlans, Round
from ollaya.server.scheduling.scheduler import Served
from ollaya.server.state import ServerState
from ollaya.util.errors import DeadlineExceeded, OllayaError
from ollaya.util.jsontext import JsonObject

T = TypeVar("T")


class Prepared(NamedTuple):
    """A request that is planned and ready to wait."""

    first: Round
    keep_alive: float | None
    is_draft: bool


class Reply(NamedTuple):
    """What came of a request, before it is written for the wire."""

    # One for each state.
    results: list[Decision | OllayaError]
    load_seconds: float
    # Of each model that answered, by name.
    digests: dict[str, str]
    # What the questions read of the first state, by id.
    fields: Mapping[str, FieldsRead] = {}


def prepare(
    server: ServerState,
    body: JsonObject,
    plans: Sequence[Plan | OllayaError],
    request: DecideRequest,
) -> Prepared:
    """Queue the plans. Call it where the body is parsed, so that no parsed state has to wait."""
    first = Round.of(dict(enumerate(plans)))
    for queued in first.waiting:
        server.evaluator_for(queued.model).note_request(body)
    return Prepared(first, request.keep_alive, request.draft)


async def carry_out(
    server: ServerState, prepared: Prepared, hold: Callable[[int], None], deadline: float = math.inf
) -> Reply:
    """Decide by the deadline, and record what came of it. `hold` is told how many bytes wait."""
    evaluations: list[Evaluation] = []
    if not prepared.first.waiting:
        return await _take_steps(server, prepared, hold, deadline, evaluations)
    asked = prepared.first.waiting[0].asked
    started = trio.current_time()
    tally = None
    seconds = 0.0
    try:
        reply = await _take_steps(server, prepared, hold, deadline, evaluations)
        seconds = trio.current_time() - started - reply.load_seconds
        tally = await _aside(server, partial(Tally.of, reply.results), len(reply.results))
    except OllayaError:
        tally = Tally(0, prepared.first.states, {})
        raise
    finally:
        counted = None if prepared.is_draft else tally
        server.record(DecideEvent(str(asked.name), counted, seconds, time.time(), evaluations))
    if not prepared.is_draft:
        await server.keeper.consider(asked, prepared.first, reply.results)
    return reply


async def _aside(server: ServerState, work: Callable[[], T], states: int) -> T:
    """Do the work, for a batch in a thread, as a thousand decisions would hold up other clients."""
    if states == 1:
        return work()
    return await trio.to_thread.run_sync(work, limiter=server.budget.parser)


async def _take_steps(
    server: ServerState,
    prepared: Prepared,
    hold: Callable[[int], None],
    deadline: float,
    evaluations: list[Evaluation],
) -> Reply:
    current = prepared.first
    load_seconds = 0.0
    digests = dict[str, str]()
    while current.waiting:
        hold(sum(len(queued.order) for queued in current.waiting))
        served = [
            await _evaluate(server, each, prepared.keep_alive, deadline, evaluations)
            for each in current.waiting
        ]
        load_seconds += sum(each.load_seconds for each in served)
        digests |= {str(each.model.name): each.model.digest for each in current.waiting}
        states = sum(len(each.results) for each in served)
        current = await _aside(server, partial(_next_round, current, served), states)
    results = [
        result.decision if isinstance(result, Decided) else result
        for _, result in sorted(current.done.items())
    ]
    first = current.done.get(0)
    return Reply(results, load_seconds, digests, first.fields if isinstance(first, Decided) else {})


async def load_or_unload(server: ServerState, name: str, keep_alive: float | None) -> Reply:
    """Load a model or a router's targets, or with a `keep_alive` of 0 unload them and fallbacks."""
    asked = resolve.find(server.store, name)
    load_seconds = 0.0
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
    return Reply([no_answers], load_seconds, {})


async def _evaluate(
    server: ServerState,
    queued: QueuedPlans,
    keep_alive: float | None,
    deadline: float,
    evaluations: list[Evaluation],
) -> Served:
    """Return the model's results, and add each to `evaluations`."""
    model = queued.model
    name = str(model.name)
    try:
        with trio.move_on_at(deadline):
            served = await server.evaluator_for(model).evaluate(model, queued.order, keep_alive)
            evaluations += (Evaluation.of(name, result) for result in served.results)
            return served
        raise DeadlineExceeded("there was no answer within X-Ollaya-Timeout-Ms; allow more time")
    except OllayaError as error:
        evaluations += [Evaluation.of(name, error)] * len(queued.outlines)
        raise


def _next_round(current: Round, served: Sequence[Served]) -> Round:
    latest: dict[int, Decided | Plan | OllayaError] = dict(current.done)
    for queued, each in zip(current.waiting, served, strict=True):
        latest |= queued.advanced(each.results)
    return Round.of(latest)
