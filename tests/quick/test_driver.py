"""A layout with two passes and two networks, on real graphs."""

from functools import partial

import pytest
from attrs import frozen

from ollaya.backends.driver import drive
from ollaya.backends.loaded import LoadedModel
from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.questions import Questions
from ollaya.layouts.base import Layout
from ollaya.layouts.passes import Pass, Prefix, Row
from ollaya.runner.preparing import built_graph
from ollaya.store.progress import Progress
from ollaya.util.errors import Abandoned, InputTooLong, InvalidRequest, StateTruncated
from ollaya.util.validation import validate
from tests.support.stores import TICKET, store_at

OPTIONS = ["refund money", "bug crash", "cancel plan", "help", "urgent today"]
QUESTIONS = validate({"q": {"type": "choice", "criteria": OPTIONS}}, Questions)
JOBS = [Job("m", state, QUESTIONS) for state in (TICKET, "the bug crash", "cancel my plan " * 9)]


@frozen
class NearestThenJudged(Layout):
    """The second pass depends on the first: only the two most similar options are judged."""

    context_length = 64

    def decide(self, job, tokenizers):
        words = tokenizers["encoder"].encode_plain
        ids = words(job.state)
        state, options = Row(ids[:50], len(ids) > 50), [Row(words(text)) for text in OPTIONS]
        vectors = (yield Pass("encoder", [state, *options], Prefix(images=job.images))).by_row
        logits = [sum(map(float.__mul__, vectors[state][0], vectors[o][0])) for o in options]
        nearest = sorted(range(len(options)), key=logits.__getitem__)[-2:]
        pairs = {place: Row([1, *state.ids, 2, *options[place].ids, 2]) for place in nearest}
        scores = (yield Pass("judge", pairs.values())).by_row
        for place, row in pairs.items():
            logits[place] += scores[row][0][1]
        return RawResult([Logits(logits)])


class Watched:
    def __init__(self, engine):
        self.tokenizer, self._engine, self.passes = engine.tokenizer, engine, []

    def run(self, passes, check):
        if passes[0].prefix.images:
            raise InvalidRequest("a bad image")
        self.passes.append(sum(len(each.rows) for each in passes))
        return self._engine.run(passes, check)


@pytest.fixture
def engines(tiny_root):
    store, opened = store_at(tiny_root / "models"), {}
    for network, name in ("encoder", "encoder"), ("judge", "nli"):
        model = store.model(store.settings.name(name))
        opened[network] = LoadedModel(
            store, model, partial(built_graph, store, model, progress=Progress())
        )
    yield {network: Watched(loaded.engines["main"]) for network, loaded in opened.items()}
    for loaded in opened.values():
        loaded.close()


def run(engines, jobs, check=lambda: None):
    return drive(NearestThenJudged(), engines, jobs, check)


def test_three_jobs_at_once_get_the_answers_that_they_get_alone(engines):
    together = run(engines, JOBS)
    assert engines["encoder"].passes == [18]
    assert engines["judge"].passes == [6]
    assert len({tuple(evaluation.question_logits[0].values) for evaluation in together}) == 3
    for job, evaluation in zip(JOBS, together, strict=True):
        (alone,) = run(engines, [job])
        assert evaluation.question_logits[0].values == pytest.approx(
            alone.question_logits[0].values, abs=1e-5
        )
        assert evaluation.input_tokens == alone.input_tokens


def test_a_jobs_error_is_its_own(engines):
    would_be_cut = Job("m", "a " * 51, QUESTIONS, may_truncate=False)
    results = run(engines, [would_be_cut, Job("m", "a", QUESTIONS, ["image"]), JOBS[0]])
    assert list(map(type, results)) == [StateTruncated, InvalidRequest, RawResult]


def test_the_token_limit_counts_all_of_a_jobs_passes(engines, monkeypatch):
    (evaluation,) = run(engines, JOBS[:1])
    monkeypatch.setattr("ollaya.util.limits.REQUEST_TOKENS", evaluation.input_tokens - 1)
    assert list(map(type, run(engines, JOBS[:2]))) == [InputTooLong, RawResult]


def test_work_stops_between_passes(engines):
    def check():
        if engines["encoder"].passes:
            raise Abandoned

    with pytest.raises(Abandoned):
        run(engines, JOBS, check)
    assert engines["judge"].passes == []
