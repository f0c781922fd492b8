"""`duo-v1`: an encoder shortlists a choice's options, and an entailment model judges the likeliest.

Similarity is good at what a text is about, and entailment at what it says, so a choice's logit
is a sum of both. Scores and nouls go to the entailment model alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from attrs import evolve, frozen

from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.modes import TextMode
from ollaya.core.questions import Question
from ollaya.layouts.base import MAIN, Layout, SmallReader, Tokenizers, Window
from ollaya.layouts.composite.duo import ENCODER, JUDGE
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.parts import Part
from ollaya.layouts.passes import Steps
from ollaya.layouts.retired.nli_pairs import NliPairs
from ollaya.layouts.wording import is_catch_all
from ollaya.util.validation import Fault


@frozen(kw_only=True)
class DuoV1(SmallReader):
    """The layout `duo-v1`."""

    text_mode = TextMode.PLAIN

    encoder: Embedding
    judge: NliPairs
    # How many of a choice's options are judged.
    shortlist: int
    similarity_weight: float
    judge_weight: float
    # An option such as "other" has at least this logit, so it wins when nothing else fits.
    catch_all_logit: float

    def __attrs_post_init__(self) -> None:
        if self.shortlist < 2:
            raise Fault("the shortlist needs at least two options")

    @property
    def context_length(self) -> int:
        return self.judge.context_length

    @property
    def networks(self) -> Mapping[str, Layout]:
        return {ENCODER: self.encoder, JUDGE: self.judge}

    @property
    def window(self) -> Window:
        return evolve(
            self.judge.window, above=min(self.judge.window.above, self.encoder.window.above)
        )

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        encoder = Part(self.encoder, {MAIN: ENCODER})
        judge = Part(self.judge, {MAIN: JUDGE})
        cosines: dict[str, dict[str, float]] = {}
        if choices := [question for question in job.questions if question.type == "choice"]:
            state = yield from encoder.run(partial(self.encoder.embed, job.embed_job()), tokenizers)
            for question in choices:
                comparing = partial(self.encoder.cosines, state.vector, question)
                found = yield from encoder.run(comparing, tokenizers)
                cosines[question.id] = dict(zip(question.options, found, strict=True))
        narrowed = [
            self._narrowed(q, cosines[q.id]) if q.id in cosines else q for q in job.questions
        ]
        judged = yield from judge.decide(evolve(job, questions=narrowed), tokenizers)
        question_logits = [
            Logits(list(self._fused(question, cosines[question.id], short, logits.values)))
            if question.id in cosines
            else logits
            for question, short, logits in zip(
                job.questions, narrowed, judged.question_logits, strict=True
            )
        ]
        return evolve(judged, question_logits=question_logits)

    def _narrowed(self, question: Question, cosines: dict[str, float]) -> Question:
        """Return the choice with only its shortlisted options.

        Ties go by the label, not by order.
        """
        ranked = sorted(cosines, key=lambda label: (-cosines[label], label))
        judgeable = [label for label in ranked if not _is_bare_catch_all(question, label)] or ranked
        options = {label: question.options[label] for label in judgeable[: self.shortlist]}
        return evolve(question, options=options)

    def _fused(
        self,
        question: Question,
        cosines: dict[str, float],
        short: Question,
        logits: Sequence[float],
    ) -> Iterator[float]:
        judged = dict(zip(short.options, logits, strict=True))
        for label in question.options:
            # An option that was not judged counts as much as the worst that was.
            logit = self.similarity_weight * cosines[label]
            logit += self.judge_weight * judged.get(label, min(logits))
            if _is_bare_catch_all(question, label):
                yield self.catch_all_logit
            else:
                yield (max(logit, self.catch_all_logit) if is_catch_all(label) else logit)


def _is_bare_catch_all(question: Question, label: str) -> bool:
    """Whether it is an option such as "other" without a description, which no text is like."""
    return not question.options[label] and is_catch_all(label)
