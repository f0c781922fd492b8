"""What a model is asked and what it gives back, before calibration."""

from collections.abc import Collection, Mapping, Sequence

from attrs import Factory, evolve, frozen

from ollaya.core.modes import Overflow, TextMode
from ollaya.core.questions import Content, Question
from ollaya.core.results import FieldsRead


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
    # The ids of the questions that the model may leave out if it cannot take them.
    may_decline: Sequence[str] = ()
    # The servers that have sent the request on, from its `Via` header.
    via: Sequence[str] = ()

    @property
    def can_be_passed_over(self) -> bool:
        """Whether each question has an answer already, or another model to go to."""
        return all(question.id in self.may_decline for question in self.questions)

    def without(self, question_ids: Collection[str]) -> "Job":
        if not question_ids:
            return self
        return evolve(self, questions=[q for q in self.questions if q.id not in question_ids])

    def embed_job(self) -> "EmbedJob":
        return EmbedJob(self.model, self.state, self.images, self.overflow)


@frozen
class EmbedJob:
    """One state, for an encoder to turn into a vector."""

    model: str
    state: Content
    images: Sequence[str] = ()
    overflow: Overflow = Overflow.CUT
    # Asks for the mean of its tokens' vectors instead, which is empty unless the text is short.
    is_lookup: bool = False


@frozen
class Embedded:
    """An `EmbedJob`'s result."""

    vector: Sequence[float]
    # The part of the state that the vector stands for.
    text: str = ""
    state_tokens: int = 0


@frozen
class Logits:
    """One raw logit per option, and the act head's probability where there is one."""

    values: Sequence[float]
    act_probability: float | None = None
    # The state is out of scope for this question, whatever it is for the others.
    is_declined: bool = False
    # How the judge saw the state with this question, for a taught model that holds that judge.
    middle_mean: Sequence[float] = ()


@frozen
class RawResult:
    """A job's result before calibration, with the logits of each of its questions in order."""

    question_logits: Sequence[Logits]
    input_tokens: int = 0
    state_tokens: int = 0
    state_truncated: bool = False
    nanoseconds: int = 0
    # Whether the state is like those that the model was taught, where it can tell.
    in_scope: bool | None = None
    # Whether it is one of them.
    was_taught: bool = False
    # What cleaning set aside: keys of `SET_ASIDE`.
    state_cleaned: Sequence[str] = ()
    # Whether there was neither text nor an image to read.
    state_empty: bool = False
    # The ids of the questions that were left out, and have no logits.
    declined: Sequence[str] = ()
    # The ids of those that the model cannot answer about this state, such as a comparison.
    unanswered: Sequence[str] = ()
    # What each question that names fields has read, by its id.
    fields: Mapping[str, FieldsRead] = Factory(dict)

    def cannot_answer(self, question_id: str) -> bool:
        """Whether something in this state leaves the question without an answer."""
        read = self.fields.get(question_id)
        return (
            self.state_empty or question_id in self.unanswered or bool(read and read.unanswerable)
        )
