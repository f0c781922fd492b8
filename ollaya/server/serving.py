"""Deciding through the scheduler. Nothing here knows of HTTP."""

from typing import NamedTuple

from attrs import evolve, frozen

from ollaya.deciding.plan import Plan
from ollaya.decision.jobs import Evaluation, Job
from ollaya.errors import OllayaError
from ollaya.results import Decision
from ollaya.runner.messages import Evaluate, decode_job, encode
from ollaya.server.scheduler import Served
from ollaya.server.state import ServerState
from ollaya.store import resolve


@frozen
class Parked:
    """A plan as it waits for its model: as bytes, since parsed JSON can be 30 times the size."""

    # The plan with an empty job, the job as the runner reads it, and what the answers need of it.
    outline: Plan
    job: bytes
    questions: bytes
    keep_alive: float | None

    @property
    def size(self) -> int:
        return len(self.job) + len(self.questions)


class ServedDecision(NamedTuple):
    decision: Decision
    load_seconds: float


def park(plan: Plan, keep_alive: float | None) -> Parked:
    bare = evolve(plan.job, state="", images=[""] * len(plan.job.images))
    outline = evolve(plan, job=evolve(bare, questions=()))
    return Parked(outline, encode(Evaluate(plan.job)), encode(Evaluate(bare)), keep_alive)


async def decide(server: ServerState, parked: Parked) -> ServedDecision:
    model, name = parked.outline.model, parked.outline.job.model
    try:
        if script := server.script_of(model):
            served = Served(script.evaluate(decode_job(parked.job)))
        else:
            if not server.scheduler.is_loaded(model.digest):
                await server.follow_store()
            served = await server.scheduler.run(model, parked.job, parked.keep_alive)
    except OllayaError as error:
        server.metrics.decisions[name, error.code] += 1
        raise
    server.metrics.decisions[name, "ok"] += 1
    server.metrics.evaluations.observe(name, served.evaluation.nanoseconds / 1e9)
    plan = evolve(parked.outline, job=decode_job(parked.questions))
    return ServedDecision(plan.conclude(served.evaluation).decision, served.load_seconds)


async def load_or_unload(
    server: ServerState, name: str, keep_alive: float | None
) -> ServedDecision:
    """A `keep_alive` of zero unloads. The decision has no answers."""
    asked, load_seconds = resolve.find(server.store, name), 0.0
    found = resolve.answering_models(server.store, asked, skip_missing=keep_alive == 0)
    models = [model for model in found if not server.script_of(model)]
    await server.follow_store(leave_unloaded=[model.digest for model in models])
    for model in models:
        if keep_alive == 0:
            await server.scheduler.unload(model.digest)
        else:
            load_seconds += (await server.scheduler.run(model, None, keep_alive)).load_seconds
    empty = Plan(asked, Job(str(asked.name), "", ()), None, []).conclude(Evaluation([]))
    return ServedDecision(empty.decision, load_seconds)
