"""Has a layout read a state of any length, in the way that the job's `overflow` names."""

from functools import partial

from attrs import evolve

from ollaya.core.jobs import Job, RawResult
from ollaya.core.modes import Overflow
from ollaya.core.questions import as_text
from ollaya.layouts.base import Layout, Tokenizers
from ollaya.layouts.fields.deciding import decide_by_fields, is_structured
from ollaya.layouts.passages import CountTokens, windows
from ollaya.layouts.passes import Steps
from ollaya.layouts.selection import decide_on_selection
from ollaya.layouts.state import StateTokens, as_lines
from ollaya.layouts.windows import decide_in_windows


def decide_whole_state(layout: Layout, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
    """Run the layout's own `decide` on what each question reads, however long that is."""

    def count(text: str) -> int:
        counts = (len(StateTokens.of(job, t.encode_plain(text))) for t in tokenizers.values())
        return max(counts, default=0)

    decide = partial(_decide_any_length, layout, tokenizers, count)
    if layout.reads_fields and is_structured(job):
        return decide_by_fields(layout, job, tokenizers, count, decide)
    return decide(job)


def _decide_any_length(
    layout: Layout, tokenizers: Tokenizers, count: CountTokens, job: Job
) -> Steps[RawResult]:
    """Decide on the state if that is short enough, and else on parts of it."""
    selects = job.overflow is Overflow.SELECT
    if layout.joins_windows or not (selects or job.overflow is Overflow.WINDOWS):
        return (yield from layout.decide(job, tokenizers))
    tokens = count(as_text(job.state))
    if tokens <= (layout.reads_well if selects else layout.window.above):
        return (yield from layout.decide(job, tokenizers))
    text = as_lines(job.state)
    if not isinstance(job.state, str):
        # JSON can be far longer as lines, and the limits hold for what is read.
        count(text)
    if selects:
        result = yield from decide_on_selection(layout, job, tokenizers, count)
        return evolve(result, state_tokens=tokens)
    parts = list(windows(text, layout.window.size, count)) or [""]
    question_logits = yield from decide_in_windows(layout, job, tokenizers, parts)
    return RawResult(question_logits, state_tokens=tokens)
