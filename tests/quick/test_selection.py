"""`overflow: select`, with a layout that shows what it was given to read."""

from attrs import Factory, frozen

from ollaya.backends.driver import drive
from ollaya.core.jobs import Job, Logits, RawResult
from ollaya.core.modes import Overflow
from ollaya.core.questions import Questions
from ollaya.layouts.base import MAIN, Layout
from ollaya.layouts.passes import Outputs, Pass, Row
from ollaya.util.validation import validate

FILLER = "".join(f"Filler number {n} says nothing. " for n in range(30))
QUESTIONS = validate({word: {"type": "noul"} for word in ("cancel", "parcel")}, Questions)


@frozen
class Listener(Layout):
    """A noul is true as often as the text has its id."""

    context_length = 64
    read: list = Factory(list)

    def decide(self, job, tokenizers):
        yield Pass(MAIN, [Row(job.state.split())])
        self.read.append(job.state)
        return RawResult([Logits([0.0, job.state.count(q.id)]) for q in job.questions])


@frozen
class Ranker(Listener):
    ranks_passages = True

    def relevance(self, job, tokenizers, passages):
        yield from ()
        return [[0.1 + (q.id in text) for text in passages] for q in job.questions]


class Engine:
    encode_plain = staticmethod(str.split)

    @property
    def tokenizer(self):
        return self

    def run(self, passes, check):
        return Outputs({})


def decide(layout, state):
    job = Job("m", state, QUESTIONS, overflow=Overflow.SELECT)
    (evaluation,) = drive(layout, {MAIN: Engine()}, [job], lambda: None)
    return evaluation


def test_a_text_that_is_read_well_is_read_whole_and_once():
    decide(layout := Ranker(), state := "I want to cancel it. " * 6)
    assert layout.read == [state]


def test_each_question_reads_its_own_parts_together_and_in_order():
    first, after = "I meant to cancel today.", "But that is over now."
    last, parcel = "So please do not cancel.", "The parcel came on time."
    evaluation = decide(layout := Ranker(), f"{first} {after} {FILLER}{parcel} {FILLER}{last}")
    assert layout.read == [f"{first} {after} {last}", f"{parcel} Filler number 0 says nothing."]
    assert not evaluation.state_truncated


def test_without_an_encoder_the_passages_that_change_the_answer_are_read():
    evaluation = decide(Listener(), f"{FILLER}We cancel. {FILLER}Or not cancel. {FILLER}")
    assert [reading.values for reading in evaluation.question_logits] == [[0, 2], [0, 0]]
