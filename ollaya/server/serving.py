"""Deciding through the scheduler. Nothing here knows of HTTP."""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve, frozen

from ollaya.core.jobs import Evaluation, Job
from ollaya.core.results import Decision, Routing
from ollaya.models import resolve
from ollaya.pipeline.plan import Plan
from ollaya.runner.messages import Evaluate, decode_jobs, encode
from ollaya.server.scheduling.scheduler import Served
from ollaya.server.state import ServerState
from ollaya.util.errors import OllayaError


@frozen
class Parked:
    """One model's plans as they wait for it: as bytes, since parsed JSON can be 30 times that."""

    # A plan with an empty job, the jobs as the runner reads them, and what the answers need.
    outline: Plan
    jobs: bytes
    questions: bytes
    # One for each state.
    routings: list[Routing | None]
    keep_alive: float | None

    @property
    def size(self) -> int:
        return len(self.jobs) + len(self.questions)

    def conclude(self, served: Served) -> list[Decision | OllayaError]:
        (job,) = decode_jobs(self.questions)
        return [
            evolve(self.outline, job=job, routing=routing).conclude(result).decision
            if isinstance(result, Evaluation)
            else result
            for routing, result in zip(self.routings, served.results, strict=True)
        ]


class Loaded(NamedTuple):
    # It has no answers.
    decision: Decision
    load_seconds: float


def park(plans: Sequence[Plan], keep_alive: float | None) -> Parked:
    """The plans differ only in their states."""
    job = evolve(plans[0].job, state="")
    bare = evolve(job, images=[""] * len(job.images))
    return Parked(
        evolve(plans[0], job=evolve(bare, questions=())),
        encode(Evaluate(job, [plan.job.state for plan in plans])),
        encode(Evaluate(bare, [""])),
        [plan.routing for plan in plans],
        keep_alive,
    )


async def evaluate(server: ServerState, parked: Parked) -> Served:
    model, name = parked.outline.model, parked.outline.job.model
    try:
        if script := server.script_of(model):
            served = Served(script.evaluate_many(decode_jobs(parked.jobs)))
        else:
            if not server.scheduler.is_loaded(model.digest):
                await server.follow_store()
            served = await server.scheduler.run(model, parked.jobs, parked.keep_alive)
    except OllayaError as error:
        server.metrics.decisions[name, error.code] += len(parked.routings)
        raise
    for result in served.results:
        server.metrics.decisions[name, "ok" if isinstance(result, Evaluation) else result.code] += 1
        if isinstance(result, Evaluation):
            server.metrics.evaluations.observe(name, result.nanoseconds / 1e9)
    return served


async def load_or_unload(server: ServerState, name: str, keep_alive: float | None) -> Loaded:
    """A `keep_alive` of zero unloads."""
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
    return Loaded(empty.decision, load_seconds)
