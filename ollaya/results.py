"""A decision, as every door gets it. The fields are those of `/api/decide`."""

from typing import Any, Literal, Self

from attrs import frozen

Abstain = Literal["low_confidence", "out_of_scope"]


@frozen(kw_only=True)
class Answer:
    """A field that the question's type lacks is None."""

    type: str
    choice: str | None = None
    score: float | None = None
    noul: float | None = None
    confidence: float | None = None
    probabilities: dict[str, float] | None = None
    legend: dict[str, Any] | None = None
    # Present when asked for in `extras`.
    laya: dict[str, float | None] | None = None
    logits: list[float] | None = None
    # Why the model declines to answer. The fields above still hold its best guess.
    abstain: Abstain | None = None
    # Whether a threshold or a scope check applied, and so whether the wire has `abstain`.
    may_abstain: bool = False


@frozen(kw_only=True)
class Routing:
    router: str
    model: str
    route: str
    reason: str


@frozen(kw_only=True)
class Usage:
    input_tokens: int
    output_tokens: int


@frozen(kw_only=True)
class Decision:
    model: str
    answers: dict[str, Answer]
    usage: Usage
    routing: Routing | None
    state_truncated: bool
    # Nanoseconds in the model.
    eval_duration: int

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        """For a program that has called `/api/decide` itself."""
        return cls(
            model=body["model"],
            answers={
                question: Answer(**fields, may_abstain="abstain" in fields)
                for question, fields in body["answers"].items()
            },
            usage=Usage(**body["usage"]),
            routing=body["routing"] and Routing(**body["routing"]),
            state_truncated=body["state_truncated"],
            eval_duration=body["eval_duration"],
        )
