"""What a model is asked and what it gives back, before calibration."""

from collections.abc import Sequence
from enum import StrEnum

from attrs import frozen

from ollaya.decision.questions import Content, Question


class Overflow(StrEnum):
    """What becomes of a state that is longer than the model reads at once."""

    CUT = "cut"
    KEEP_END = "keep_end"
    WINDOWS = "windows"
    SELECT = "select"


class TextMode(StrEnum):
    """Whether a state is read exactly as it was sent, or as a reader sees it."""

    RAW = "raw"
    CLEAN = "clean"


@frozen
class Job:
    """One state and its questions, for the model that will answer them."""

    model: str
    state: Content
    questions: Sequence[Question]
    images: Sequence[str] = ()
    may_truncate: bool = True
    overflow: Overflow = Overflow.CUT
    text: TextMode = TextMode.RAW


@frozen
class Reading:
    """One raw logit per option, and the act head's probability where there is one."""

    logits: Sequence[float]
    act_probability: float | None = None


@frozen
class Evaluation:
    """A job's result: one reading for each of its questions, in order."""

    readings: Sequence[Reading]
    input_tokens: int = 0
    state_tokens: int = 0
    state_truncated: bool = False
    nanoseconds: int = 0
    # The state's, where an encoder is given a job without questions.
    embedding: Sequence[float] = ()
    # Whether the state is like those that the model was taught, where it can tell.
    in_scope: bool | None = None
    # Whether it is one of them.
    was_taught: bool = False
    # What cleaning set aside: some of "letters", "html" and "quoted".
    state_cleaned: Sequence[str] = ()
    # Whether there was neither text nor an image to read.
    state_empty: bool = False
