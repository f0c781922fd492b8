"""A decision, as every interface gets it. The fields are those of `/api/decide`."""

from collections.abc import Iterator
from enum import Enum
from typing import Any, Literal, Self

from attrs import Factory, fields_dict, frozen

Abstain = Literal["low_confidence", "out_of_scope", "unanswerable"]


# What can be set aside, by its name on the wire.
SET_ASIDE = {
    "mime": "a mail's encoding and attachments",
    "letters": "styled letters or invisible characters",
    "html": "HTML markup",
    "quoted": "quoted mail",
}


class Unanswerable(Enum):
    """Why a question gets no answer. Each value names the cause and the remedy."""

    EMPTY_STATE = "the state is empty; give some text or an image to ask about"
    OPEN_QUESTION = (
        "it is a noul, which is answered yes or no, but it asks which, what or how; "
        "make it a choice and list the options, or reword it as a statement"
    )
    COMPARISON = (
        "it compares a number or a date in the state, which this model cannot do; "
        "compare them in your own code"
    )
    FAILED_PRESET = (
        "this model is no better than chance at that question of the preset; "
        "use a larger model, or teach one on your own rows"
    )
    NO_FIELD = "a field that it names is missing or empty; check the path against the state"
    NO_RELATION = (
        "this model judges only whether one field supports, contradicts, answers or says the same "
        "as another; ask one of those, or use a larger model"
    )


# Why a question may get no answer about one state, though it gets one about others.
UNANSWERABLE_HERE = (
    "it names a field that this state lacks, or asks for a comparison that this model cannot make; "
    "check its paths, and compare numbers and dates in your own code"
)


@frozen
class FieldsRead:
    """The fields that a question reads."""

    # Of support, the claim comes first.
    paths: list[str]
    relation: str | None = None
    is_negated: bool = False
    unanswerable: Unanswerable | None = None


@frozen(kw_only=True)
class Answer:
    """The answer to one question. A field that the question's type lacks is None."""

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
    # Why the model declines to answer. The fields above still hold its best guess, but for
    # "unanswerable", where all options are equally likely.
    abstain: Abstain | None = None
    # The model that gave it, where the one that was asked has a fallback.
    model: str | None = None
    # Whether a threshold or a scope check applied, and so whether the wire has `abstain`.
    may_abstain: bool = False


@frozen(kw_only=True)
class ChoiceAnswer:
    """The answer to a choice."""

    choice: str
    confidence: float
    probabilities: dict[str, float]
    abstain: Abstain | None
    model: str | None = None


@frozen(kw_only=True)
class ScoreAnswer:
    """The answer to a score. Its levels are numbers, where the wire has them as text."""

    score: float
    confidence: float
    probabilities: dict[int, float]
    legend: dict[int, Any]
    abstain: Abstain | None
    model: str | None = None


@frozen(kw_only=True)
class NoulAnswer:
    """The answer to a noul: the probability that it is true."""

    noul: float
    abstain: Abstain | None
    model: str | None = None


@frozen(kw_only=True)
class Routing:
    """Which target a router chose, and why."""

    router: str
    model: str
    route: str
    reason: str


@frozen(kw_only=True)
class Usage:
    """The tokens that a request took."""

    input_tokens: int
    output_tokens: int


@frozen(kw_only=True)
class Decision:
    """The answers about one state, by question id."""

    model: str
    answers: dict[str, Answer]
    usage: Usage
    routing: Routing | None
    state_truncated: bool
    # Nanoseconds in the model.
    eval_duration: int
    # What was set aside before reading: keys of `SET_ASIDE`.
    state_cleaned: list[str] = Factory(list)
    # Why a cascade's remote stage gave no answers, where it should have.
    remote_failure: str | None = None

    @property
    def choices(self) -> dict[str, ChoiceAnswer]:
        return {key: ChoiceAnswer(**own) for key, own in self._fields("choice", ChoiceAnswer)}

    @property
    def scores(self) -> dict[str, ScoreAnswer]:
        def by_level(own: dict[str, Any]) -> dict[str, Any]:
            return {k: dict(enumerate(own[k].values())) for k in ("probabilities", "legend")}

        return {
            k: ScoreAnswer(**own | by_level(own)) for k, own in self._fields("score", ScoreAnswer)
        }

    @property
    def nouls(self) -> dict[str, NoulAnswer]:
        return {key: NoulAnswer(**own) for key, own in self._fields("noul", NoulAnswer)}

    def _fields(self, kind: str, shape: type) -> Iterator[tuple[str, dict[str, Any]]]:
        for key, answer in self.answers.items():
            if answer.type == kind:
                yield key, {name: getattr(answer, name) for name in fields_dict(shape)}

    @classmethod
    def from_json(cls, body: dict[str, Any]) -> Self:
        """Return the decision in a reply of `/api/decide`, or in one of a batch's results."""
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
            state_cleaned=body.get("state_cleaned", []),
            remote_failure=body.get("remote_failure"),
        )
