"""Plans as they wait for their model: as bytes, since parsed JSON can be 30 times that size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from attrs import evolve, frozen

from ollaya.core.jobs import RawResult
from ollaya.models.stored import StoredModel
from ollaya.pipeline.advancing import advance
from ollaya.pipeline.plan import Decided, Plan, by_model
from ollaya.runner.messages import Evaluate, codec, decode_jobs, decode_questions
from ollaya.util.errors import OllayaError


@frozen
class QueuedPlans:
    """Plans that differ only in their states."""

    # By the state's index in its request. Their job has no state, questions or image data.
    outlines: dict[int, Plan]
    # The runner's `Evaluate`, which has all of those.
    order: bytes

    @classmethod
    def of(cls, plans: Mapping[int, Plan]) -> Self:
        first = next(iter(plans.values()))
        job = evolve(first.job, state="", questions=())
        are_its_own = first.job.questions is first.model.questions
        questions = [] if are_its_own else list(first.job.questions)
        order = Evaluate(questions, job, [plan.job.state for plan in plans.values()])
        outline = evolve(job, images=[""] * len(job.images)) if job.images else job
        return cls({i: evolve(plan, job=outline) for i, plan in plans.items()}, codec.encode(order))

    @property
    def model(self) -> StoredModel:
        return next(iter(self.outlines.values())).model

    @property
    def asked(self) -> StoredModel:
        return next(iter(self.outlines.values())).asked

    def advanced(
        self, results: Sequence[RawResult | OllayaError]
    ) -> dict[int, Decided | Plan | OllayaError]:
        """Return what comes of each plan, given its result."""
        first = next(iter(self.outlines.values()))
        # Only a further step needs the states, which take long to parse.
        if first.turns.has_more:
            jobs = decode_jobs(self.order, self.model)
        else:
            jobs = [evolve(first.job, questions=decode_questions(self.order, self.model))]
            jobs *= len(self.outlines)
        return {
            index: advance(evolve(outline, job=job), result)
            for (index, outline), job, result in zip(
                self.outlines.items(), jobs, results, strict=True
            )
        }


class Round(NamedTuple):
    """A request between two steps: the states that are done, and those that wait."""

    done: dict[int, Decided | OllayaError]
    waiting: list[QueuedPlans]

    @property
    def states(self) -> int:
        return len(self.done) + sum(len(queued.outlines) for queued in self.waiting)

    @classmethod
    def of(cls, latest: Mapping[int, Decided | Plan | OllayaError]) -> Self:
        waiting: list[QueuedPlans] = []
        for plans in by_model(latest):
            alike: dict[object, dict[int, Plan]] = {}
            for index, plan in plans.items():
                ids = tuple(question.id for question in plan.job.questions)
                key = ids, tuple(plan.job.may_decline), plan.turns.has_more
                alike.setdefault(key, {})[index] = plan
            waiting += map(QueuedPlans.of, alike.values())
        return cls({i: each for i, each in latest.items() if not isinstance(each, Plan)}, waiting)
