"""States that are too long: `cut`, `keep_end` and `windows`."""

import json
import math

import pytest
from attrs import frozen
from hypothesis import given
from hypothesis import strategies as st

import ollaya
from ollaya.backends.driver import drive
from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.modes import Overflow
from ollaya.core.questions import Questions
from ollaya.layouts.base import MAIN, Layout, Window
from ollaya.layouts.passages import windows
from ollaya.layouts.passes import Outputs, Pass, Row
from ollaya.util.validation import validate
from tests.support.stores import QUESTIONS, TICKET

FILLER = "the plan is calm. " * 150
TEXT_MODELS = ["nli", "laya:en", "flan", "duo"]


def word_count(text):
    return len(text.split())


def test_windows_end_at_sentences_and_overlap():
    text = 'One two three. Four five!\nSix "seven?" Eight nine ten. Eleven.'
    assert list(windows(text, 6, word_count)) == [
        "One two three. Four five!",
        'Four five!\nSix "seven?"',
        'Six "seven?" Eight nine ten. Eleven.',
    ]
    assert list(windows("一二三。四五六。七八。", 8, len)) == ["一二三。四五六。", "七八。"]


@given(
    st.lists(st.sampled_from([" ", " ", " ", ". ", "\n", "? "]), max_size=200), st.integers(6, 40)
)
def test_every_word_is_whole_in_a_window_of_bounded_size(gaps, size):
    text = "".join(f"w{place:03}{gap}" for place, gap in enumerate(gaps))
    found = list(windows(text, size, lambda part: math.ceil(len(part.strip()) / 20)))
    assert {word for window in found for word in window.split()} == set(text.split())
    assert all(len(window.split()) <= 5 * size for window in found)


def test_text_without_spaces_or_stops_is_read_whole_too():
    text = "".join(map(chr, range(0x4E00, 0x4E00 + 500)))
    found = list(windows(text, 60, len))
    assert set("".join(found)) == set(text)
    assert max(map(len, found)) <= 60


@frozen
class CountsWords(Layout):
    """An option's logit is how often its label occurs. A noul is true of text with "yes"."""

    context_length = 8
    window = Window(above=4, size=2, doubt=1)

    def decide(self, job, tokenizers):
        yield Pass(MAIN, [Row(job.state.split())])
        labels = {"false": "", "true": "yes"}
        return RawResult(
            [
                Logits([5.0 * job.state.split().count(labels.get(o, o)) for o in question.options])
                for question in job.questions
            ]
        )


class Recorder:
    encode_plain = staticmethod(str.split)

    def __init__(self):
        self.tokenizer, self.passes = self, []

    def run(self, passes, check):
        self.passes.append(sum(len(each.rows) for each in passes))
        return Outputs({})


def test_the_rule_for_each_type_and_the_bound_on_a_pass():
    asked = {
        "noul": {"type": "noul"},
        "choice": {"type": "choice", "criteria": ["once", "twice", "never"]},
        "score": {"type": "score", "criteria": ["low", "high"]},
    }
    state = "a b\n" * 50 + "yes once\ntwice 1\ntwice b\n" + "a b\n" * 47
    job, engine = Job("m", state, validate(asked, Questions), overflow=Overflow.WINDOWS), Recorder()
    (evaluation,) = drive(CountsWords(), {MAIN: engine}, [job], lambda: None)
    noul, choice, score = (reading.values for reading in evaluation.question_logits)
    assert noul == pytest.approx([0, 5 - math.log(100)])
    assert choice == [2.5, 5, 0]
    assert score == [0, 5]
    assert evaluation.input_tokens == 200
    assert max(engine.passes) == 8


@pytest.mark.parametrize("model", TEXT_MODELS)
def test_each_mode_reads_the_part_that_it_says(tiny_server, model):
    def logits(state, overflow):
        body = tiny_server.decide(model, state, QUESTIONS, overflow=overflow, extras=["logits"])
        assert body["state_truncated"] == (overflow in ("cut", "keep_end") and len(state) > 100)
        return [answer["logits"] for answer in body["answers"].values()]

    ending, opening = f"{FILLER}{TICKET}", f"{TICKET}. {FILLER}"
    assert logits(ending, "cut") == logits(FILLER, "cut")
    assert logits(opening, "cut") != logits(FILLER, "cut")
    assert logits(opening, "keep_end") == logits(FILLER, "keep_end")
    assert logits(ending, "keep_end") != logits(FILLER, "keep_end")
    assert logits(f"{FILLER}{TICKET}. {FILLER}", "windows") != logits(FILLER * 2, "windows")
    assert logits(f"{FILLER}{TICKET}. {FILLER}", "select") != logits(FILLER * 2, "select")
    assert logits(TICKET, "select") == logits(TICKET, "cut")
    assert logits(TICKET, "windows") == logits(TICKET, "keep_end") == logits(TICKET, "cut")


def test_a_models_own_overflow_holds_at_every_door(store, start_server, tmp_path):
    server, asked = start_server(), {"state": {"body": FILLER}, "questions": QUESTIONS}
    (tmp_path / "Modelfile").write_text(
        "FROM nli\nPARAMETER Overflow WINDOWS\nPARAMETER precision fp16"
    )
    server.cli("create", "long", cwd=tmp_path)
    server.post(
        "/api/create", {"model": "long", "from": "long", "parameters": {"precision": "fp32"}}
    )
    assert server.cli("show", "long", "--parameters").stdout == "overflow windows\nprecision fp32\n"
    expected = server.decide("nli", **asked, overflow="windows")["answers"]
    assert server.post("/v1/systemone", asked | {"model": "long"}).json["answers"] == expected
    assert server.decide("long", **asked, overflow="cut")["state_truncated"]
    ignored = server.post("/v1/systemone", asked | {"model": "nli", "overflow": "windows"})
    assert ignored.error == (422, "STATE_TRUNCATED")
    flags = "--questions", json.dumps(QUESTIONS), "--overflow", "windows", "--format", "json"
    printed = server.cli("run", "nli", *flags, stdin=json.dumps(asked["state"])).stdout
    assert json.loads(printed)["answers"] == expected
    with ollaya.load("nli", models=store.root) as model:
        assert (
            model.decide(**asked, overflow="windows").answers["refund"].noul
            == expected["refund"]["noul"]
        )


def test_bad_values_and_too_much_work_are_refused_at_once(tiny_server):
    asked = {"model": "nli", "state": "a b. " * 20_000, "questions": QUESTIONS}
    assert tiny_server.post("/api/decide", asked | {"overflow": "all"}).issues == [
        (("overflow",), "enum")
    ]
    wide = {"q": {"type": "choice", "criteria": list(map(str, range(200)))}}
    reply = tiny_server.post("/api/decide", asked | {"overflow": "windows", "questions": wide})
    assert reply.error == (422, "INPUT_TOO_LONG")
    assert "windows" in reply.json["error"]
