"""Plans as they wait for their model: as bytes, since parsed JSON can be 30 times that size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from attrs import evolve, frozen

from ollaya.core.jobs import RawResult
from ollaya.models.stored import StoredModel
from ollaya.pipeline.advancing import advance
from ollaya.pipeline.plan import Decided, Plan, by_model
from ollaya.runner.messages import Evaluate, decode_jobs, encode
from ollaya.util.errors import OllayaError


@frozen
class QueuedPlans:
    """Plans that differ only in their states."""

    # By the state's index in its request. Their jobs are empty.
    outlines: dict[int, Plan]
    # The jobs as the runner reads them, and one without its state and images, for the answers.
    jobs: bytes
    bare_job: bytes

    @classmethod
    def of(cls, plans: Mapping[int, Plan]) -> Self:
        first = next(iter(plans.values()))
        are_its_own = first.job.questions is first.model.questions
        job = evolve(first.job, state="", questions=() if are_its_own else first.job.questions)
        bare = evolve(job, images=[""] * len(job.images))
        empty = evolve(bare, questions=())
        return cls(
            {index: evolve(plan, job=empty) for index, plan in plans.items()},
            encode(Evaluate(job, [plan.job.state for plan in plans.values()])),
            encode(Evaluate(bare, [""])),
        )

    @property
    def model(self) -> StoredModel:
        return next(iter(self.outlines.values())).model

    @property
    def asked(self) -> StoredModel:
        return next(iter(self.outlines.values())).asked

    @property
    def size(self) -> int:
        return len(self.jobs) + len(self.bare_job)

    def advanced(
        self, results: Sequence[RawResult | OllayaError]
    ) -> dict[int, Decided | Plan | OllayaError]:
        """Return what comes of each plan, given its result."""
        (bare,) = decode_jobs(self.bare_job, self.model)
        latest = {
            index: advance(evolve(outline, job=bare), result)
            for (index, outline), result in zip(self.outlines.items(), results, strict=True)
        }
        # Only a further step needs the states, which take long to parse.
        if any(isinstance(each, Plan) for each in latest.values()):
            for index, job in zip(self.outlines, decode_jobs(self.jobs, self.model), strict=True):
                if isinstance(plan := latest[index], Plan):
                    whole = evolve(plan.job, state=job.state, images=job.images)
                    latest[index] = evolve(plan, job=whole)
        return latest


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
            by_questions: dict[tuple[tuple[str, ...], ...], dict[int, Plan]] = {}
            for index, plan in plans.items():
                ids = tuple(question.id for question in plan.job.questions)
                by_questions.setdefault((ids, tuple(plan.job.may_decline)), {})[index] = plan
            waiting += map(QueuedPlans.of, by_questions.values())
        return cls({i: each for i, each in latest.items() if not isinstance(each, Plan)}, waiting)
