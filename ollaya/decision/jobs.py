"""What a model is asked and what it gives back, before calibration."""

from collections.abc import Sequence
from typing import Self

from attrs import frozen

from ollaya.decision.questions import Content, Question
from ollaya.jsontext import JsonObject


@frozen
class Job:
    model: str
    state: Content
    questions: Sequence[Question]
    images: Sequence[str] = ()
    may_truncate: bool = True

    def to_json(self) -> JsonObject:
        return {
            "model": self.model,
            "state": self.state,
            "questions": [[q.id, q.type, q.instructions, q.options] for q in self.questions],
            "images": self.images,
            "may_truncate": self.may_truncate,
        }

    @classmethod
    def from_json(cls, body: JsonObject) -> Self:
        questions = [Question(*fields) for fields in body["questions"]]
        return cls(body["model"], body["state"], questions, body["images"], body["may_truncate"])


@frozen
class Reading:
    """One raw logit per option, and the act head's probability where there is one."""

    logits: Sequence[float]
    act_probability: float | None = None


@frozen
class Evaluation:
    readings: Sequence[Reading]
    input_tokens: int = 0
    state_tokens: int = 0
    state_truncated: bool = False
    nanoseconds: int = 0

    def to_json(self) -> JsonObject:
        return {
            "readings": [[reading.logits, reading.act_probability] for reading in self.readings],
            "counts": [
                self.input_tokens,
                self.state_tokens,
                self.state_truncated,
                self.nanoseconds,
            ],
        }

    @classmethod
    def from_json(cls, body: JsonObject) -> Self:
        return cls([Reading(*fields) for fields in body["readings"]], *body["counts"])
