"""A request as it waits for its model: as bytes, since parsed JSON can be 30 times the size."""

import json

from attrs import evolve, frozen

from ollaya import jsontext
from ollaya.decision.jobs import Job
from ollaya.runner import children
from ollaya.store.resolve import Plan


@frozen
class Parked:
    # The plan with an empty job, the job as the runner reads it, and what the answers need of it.
    outline: Plan
    job: bytes
    questions: bytes

    @property
    def size(self) -> int:
        return len(self.job) + len(self.questions)

    def resume(self) -> Plan:
        """The plan again, without the state and the images' content."""
        return evolve(self.outline, job=Job.from_json(json.loads(self.questions)))


def park(plan: Plan) -> Parked:
    bare = evolve(plan.job, state="", images=[""] * len(plan.job.images))
    return Parked(
        evolve(plan, job=evolve(bare, questions=())),
        children.line(plan.job.to_json()),
        jsontext.compact(bare.to_json()),
    )
