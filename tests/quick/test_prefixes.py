"""A decoder computes what its questions share only once, and answers as if it had not."""

import pytest

import ollaya
from ollaya.backends.onnx.session import Session
from ollaya.core.jobs import Job, Logits
from ollaya.core.questions import Questions
from ollaya.layouts.base import Encoding, OnePass
from ollaya.layouts.passes import Outputs, Row
from ollaya.store.manifest import Kind
from ollaya.util.validation import validate
from tests.support import tiny_vision
from tests.support.stores import add_recipe, store_at

QUESTIONS = {
    word: {"type": "noul", "instructions": f"the customer want a {word}"}
    for word in ("refund", "plan", "bug", "help", "money back today")
}


@pytest.fixture(scope="module", params=["fp32", "int8"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    store = store_at(folder / "models")

    def recipe():
        made = tiny_vision.smolvlm_recipe(store, folder / "smol")
        made.made[Kind.DECISION]["max_len"] = 1200
        made.made[Kind.PARAMS] = {"precision": request.param}
        return made

    add_recipe(store, "long", recipe)
    with ollaya.load("long", models=store.root) as loaded:
        yield loaded


@pytest.fixture
def computed(monkeypatch):
    """How many tokens each run of the decoder's graph takes."""
    counts, run = [], Session.run

    def counting(session, outputs, feeds, **options):
        if "positions" in feeds:
            counts.append(len(feeds["positions"]))
        return run(session, outputs, feeds, **options)

    monkeypatch.setattr(Session, "run", counting)
    return counts


def state_of(tokens):
    return " ".join((["my", "plan", "was", "charged", "twice"] * tokens)[:tokens])


@pytest.mark.parametrize("length", [100, 363, 1000])
def test_five_questions_compute_their_prefix_once(model, computed, length):
    decision = model.decide(state_of(length), QUESTIONS)
    own = decision.usage.input_tokens - 5 * length
    assert not decision.state_truncated
    assert 0 < own < 5 * 40
    assert length < sum(computed) <= length + own


@pytest.mark.parametrize("has_image", [False, True])
@pytest.mark.parametrize("length", [10, 1000])
def test_the_answers_are_those_of_whole_rows(model, length, has_image):
    given = {
        "extras": ["logits"],
        "images": [tiny_vision.photo((200, 40, 40))] if has_image else [],
    }
    together = model.decide(state_of(length), QUESTIONS, **given).answers
    assert len({tuple(answer.logits) for answer in together.values()}) == 5
    for key, question in QUESTIONS.items():
        alone = model.decide(state_of(length), {key: question}, **given).answers[key]
        assert together[key].logits == pytest.approx(alone.logits, abs=1e-4)


def test_short_states_still_run_together(model, computed):
    states = [state_of(length) for length in range(1, 22)]
    decisions = list(model.decide_many(states, QUESTIONS, extras=["logits"]))
    assert len(computed) < len(states) / 2
    alone = model.decide(states[-1], QUESTIONS, extras=["logits"])
    assert decisions[-1].answers["bug"].logits == pytest.approx(
        alone.answers["bug"].logits, abs=1e-4
    )


class MergesAtTheSeam(OnePass):
    context_length = 8

    def encode(self, job, tokenizer):
        return Encoding(2, [[Row([1, 2, 3])], [Row([1, 23])]], shared=[1, 2])

    def read(self, question, outputs):
        return Logits(outputs[0][0])


def test_a_row_that_does_not_start_with_the_prefix_runs_whole():
    questions = validate({"a": {"type": "noul"}, "b": {"type": "noul"}}, Questions)
    steps = MergesAtTheSeam().decide(Job("m", "", questions), {"main": None})
    asked = next(steps)
    with pytest.raises(StopIteration) as done:
        while True:
            echoed = {row: [[*asked.prefix.ids, *row.ids]] for row in asked.rows}
            asked = steps.send(Outputs(echoed))
    assert [each.values for each in done.value.value.question_logits] == [[1, 2, 3], [1, 23]]
