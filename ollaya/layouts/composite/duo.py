"""`duo-v2`: an encoder shortlists a choice's options, and an entailment model judges the likeliest.

Similarity is good at what a text is about, and entailment at what it says, so both are evidence
for a choice. The encoder also finds the parts of a long state that bear on a question.

Of more than ten options, only those of the first five whose cosine is within `reach` of the best
are judged. If that is one, the judge does not run. Otherwise it judges their subjects, and then the
answers of any that are still close. A catch-all option, or a state that names several options, has
all five judged, as a choice of few options has.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from attrs import evolve, frozen

from ollaya.core.jobs import Job, RawResult
from ollaya.core.modes import TextMode
from ollaya.core.questions import Question, as_text
from ollaya.layouts.base import MAIN, Layout, PairJudge, Tokenizers, Window
from ollaya.layouts.encoders.embedding import Embedding
from ollaya.layouts.encoders.entailment.evidence import Case
from ollaya.layouts.encoders.entailment.hypotheses import yes_no_labels
from ollaya.layouts.encoders.entailment.weighing import Entailment, Findings, judgeable
from ollaya.layouts.parts import Part
from ollaya.layouts.passes import Steps
from ollaya.layouts.wording import is_catch_all
from ollaya.util.validation import Fault

# The names of its two networks.
ENCODER = "encoder"
JUDGE = "judge"
# Fewer are often told apart by the question, which only the judge reads.
_MANY_OPTIONS = 11


@frozen(kw_only=True)
class Duo(PairJudge):
    """The layout `duo-v2`."""

    text_mode = TextMode.PLAIN
    ranks_passages = True

    encoder: Embedding
    judge: Entailment
    # How many of a choice's options are judged.
    shortlist: int
    # Of many options, only those whose cosine is within this of the best one's are judged.
    reach: float | None = None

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
        own = self.judge.window
        return evolve(own, above=min(own.above, self.encoder.window.above))

    @property
    def reads_well(self) -> int:
        return self.judge.reads_well

    def relevance(
        self, job: Job, tokenizers: Tokenizers, passages: Sequence[str]
    ) -> Steps[list[list[float]]]:
        return self._encoder.run(partial(self.encoder.likeness, passages, job), tokenizers)

    @property
    def relation_weights(self) -> Mapping[str, Mapping[str, float]]:
        return self.judge.relations

    def margins(
        self,
        job: Job,
        tokenizers: Tokenizers,
        pairs: Iterable[tuple[str, str]],
        *,
        is_cached: bool = False,
    ) -> Steps[list[float]]:
        judging = partial(self.judge.margins, job, pairs=pairs, is_cached=is_cached)
        return Part(self.judge, {MAIN: JUDGE}).run(judging, tokenizers)

    def cosines_to(
        self, job: Job, tokenizers: Tokenizers, query: str, texts: Sequence[str]
    ) -> Steps[list[float]]:
        return self._encoder.run(partial(self.encoder.cosines_to, query, texts, job), tokenizers)

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        return self.judge.weigh((yield from self.find(job, tokenizers)))

    def find(self, job: Job, tokenizers: Tokenizers) -> Steps[Findings]:
        """Gather the evidence of both networks."""
        embedding = partial(self.encoder.embed, job.embed_job())
        state = None
        cases = []
        for question in job.questions:
            if question.type != "choice" or yes_no_labels(question):
                cases.append(Case(question, judgeable(question), {}))
                continue
            state = state or (yield from self._encoder.run(embedding, tokenizers))
            comparing = partial(self.encoder.cosines, state.vector, question)
            found = yield from self._encoder.run(comparing, tokenizers)
            cases.append(self._shortlisted(question, found, job))
        judge = Part(self.judge, {MAIN: JUDGE})
        return (yield from judge.run(partial(self.judge.find, job, cases=cases), tokenizers))

    @property
    def _encoder(self) -> Part[Embedding]:
        return Part(self.encoder, {MAIN: ENCODER})

    def _shortlisted(self, question: Question, found: Sequence[float], job: Job) -> Case:
        cosines = dict(zip(question.options, found, strict=True))
        # Ties go by the label, so that the options' order changes nothing.
        ranked = sorted(judgeable(question), key=lambda label: (-cosines[label], label))
        case = Case(question, ranked[: self.shortlist], cosines)
        # A catch-all is weighed against what the judge finds, and so is one of several named.
        if (
            self.reach is None
            or len(cosines) < _MANY_OPTIONS
            or any(map(is_catch_all, question.options))
            or case.names_several(as_text(job.state))
        ):
            return case
        near = [each for each in case.judged if cosines[each] >= cosines[ranked[0]] - self.reach]
        return Case(question, near, cosines, is_narrowed=True, subject_only=near)
