"""What every layout takes and gives."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, Protocol

from attrs import evolve, frozen

from ollaya.core.answerable import is_open_question
from ollaya.core.jobs import Embedded, EmbedJob, Job, Logits, RawResult
from ollaya.core.modes import TextMode
from ollaya.core.questions import Question
from ollaya.core.results import Unanswerable
from ollaya.layouts.passes import Pass, Prefix, Row, RowOutput, Steps
from ollaya.util.errors import InvalidRequest, Issue, TooManyOptions
from ollaya.util.validation import Fault

# The name of the network of a model that has only one.
MAIN = "main"

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Tokenizer(Protocol):
    """Turns text into token ids. No method adds special tokens, pads or truncates."""

    def encode(self, text: str) -> list[int]:
        """Return the ids. The text of a special token becomes that token."""

    def encode_plain(self, text: str) -> list[int]:
        """Return the ids. Text stays text, even if it spells a special token."""

    def decode(self, ids: Sequence[int]) -> str: ...

    @property
    def start(self) -> list[int]:
        """The beginning-of-sequence token, where the vocabulary asks for one."""


Tokenizers = Mapping[str, Tokenizer]


@frozen
class Padding:
    """What a published graph needs of its batches."""

    token: int = 0
    min_length: int = 8
    multiple: int = 1
    min_markers: int = 1


@frozen
class Window:
    """With `overflow: windows`, a state of more than `above` tokens is read `size` at a time."""

    above: int
    size: int
    # Among many windows one says yes by chance, so a noul's logit loses this times their log.
    doubt: float = 0.0


class Layout(ABC):
    """How a model is asked. A subclass's attrs fields are those of its decision layer."""

    max_images: ClassVar[int] = 0
    # False if it calls only `encode_plain`, which a smaller tokenizer can serve.
    reads_special_tokens: ClassVar[bool] = True
    # False for a network that has no tokenizer.
    reads_text: ClassVar[bool] = True
    # True if it sees to `overflow: windows` itself, rather than being given one window at a time.
    joins_windows: ClassVar[bool] = False
    # True if it has `relevance`, which is quicker than asking the questions about every passage.
    ranks_passages: ClassVar[bool] = False
    # False if its network is too small to tell which of two numbers or dates is the greater.
    can_compare: ClassVar[bool] = True
    # How it reads a state by default. A published family reads what its authors' code would.
    text_mode: ClassVar[TextMode] = TextMode.RAW

    @property
    @abstractmethod
    def context_length(self) -> int: ...

    @property
    def outputs(self) -> tuple[str, ...]:
        """The graph's outputs that it reads, in the order in which a `RowOutput` has them."""
        return ()

    @property
    def networks(self) -> Mapping[str, "Layout"]:
        """The networks that its passes name, each with the layout that would run it alone.

        That layout gives the network's `context_length`, `outputs` and kind of tokenizer.
        """
        return {MAIN: self}

    @property
    def reads_fields(self) -> bool:
        """Whether a question gets the fields that it names. An author's prompt gets the state."""
        return False

    def as_taught(self, question: Question) -> Question | None:
        """Return the question in the words that it was taught with, if it is a taught model."""
        return None

    @property
    def padding(self) -> Padding:
        return Padding()

    @property
    def label_ids(self) -> list[int]:
        """The tokens whose logits it reads, for an arch layer that leaves them to the layout."""
        return []

    @property
    def window(self) -> Window:
        """Its windows: by default half the context, leaving the rest for the question."""
        return Window(self.context_length // 2, self.context_length // 2)

    @property
    def reads_well(self) -> int:
        """With `overflow: select`, the most tokens of a state that are read whole."""
        return self.window.above

    def relevance(
        self, job: Job, tokenizers: Tokenizers, passages: Sequence[str]
    ) -> Steps[list[list[float]]]:
        """Return, for each question, how much each passage bears on it."""
        raise NotImplementedError

    @property
    def capabilities(self) -> list[str]:
        return ["choice", "score", "noul"]

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:  # noqa: B027
        """Raise for questions that it can answer about no state at all."""

    def why_unanswerable(self, question: Question) -> Unanswerable | None:
        """Return why it must abstain from this question about every state, if it must."""
        return Unanswerable.OPEN_QUESTION if is_open_question(question) else None

    def min_confidence(self, question: Question) -> float | None:
        """Return the threshold that it was taught for this question, if any."""
        return None

    def with_heads(self, data: bytes) -> "Layout":
        """Return the layout with the model's heads layer read.

        Raise ValueError if that is damaged.
        """
        return self

    def forget_states(self) -> None:  # noqa: B027
        """Drop whatever it keeps of earlier states, as its model is being unloaded."""

    @abstractmethod
    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        """Yield each `Pass` that it needs, receive its outputs, and return the logits."""


class SmallReader(Layout):
    """A layout whose network reads any question, but is too small to compare numbers."""

    can_compare = False


class PairJudge(SmallReader):
    """A layout that can judge one text against another, as `fields/` asks it to."""

    @property
    @abstractmethod
    def relation_weights(self) -> Mapping[str, Mapping[str, float]]:
        """The fitted weights of each class of wording and of each relation's evidence."""

    @property
    def reads_fields(self) -> bool:
        return bool(self.relation_weights)

    @abstractmethod
    def margins(
        self,
        job: Job,
        tokenizers: Tokenizers,
        pairs: Iterable[tuple[str, str]],
        *,
        is_cached: bool = False,
    ) -> Steps[list[float]]:
        """Return how far each premise entails its hypothesis. Cache only a question's own words."""

    def cosines_to(
        self, job: Job, tokenizers: Tokenizers, query: str, texts: Sequence[str]
    ) -> Steps[list[float]]:
        """Return each text's cosine to the query, or nothing if it has no encoder."""
        yield from ()
        return []


class FixedMeaning(Layout):
    """A layout to which a question's instructions are a name or a query, and not a question."""

    def why_unanswerable(self, question: Question) -> Unanswerable | None:
        return None


class Encoder(Layout):
    """A layout on whose embeddings a model can be taught."""

    @abstractmethod
    def embed(self, job: EmbedJob, tokenizers: Tokenizers) -> Steps[Embedded]:
        """Yield the passes for the state's vector, and return it."""


@frozen
class Encoding:
    """A job laid out as whole rows."""

    state_tokens: int
    # Each question's rows. Lazy, so that a request past a limit is refused before it is laid out.
    rows: Iterable[Sequence[Row]]
    # llama.cpp: the prompt up to the last image, which holds no text of the user's.
    image_prompt: str = ""
    # The ids that the rows start with, such as a decoder's instructions and the state.
    shared: Sequence[int] = ()


class OnePass(Layout):
    """A layout that knows all its rows at the start."""

    @abstractmethod
    def encode(self, job: Job, tokenizer: Tokenizer) -> Encoding: ...

    @abstractmethod
    def read(self, question: Question, outputs: Sequence[RowOutput]) -> Logits:
        """Return the question's logits, given the outputs of its rows."""

    def check_rows(self, job: Job, question: Question, rows: Sequence[Row]) -> None:
        """Raise for rows that the network cannot take."""

    def decide(self, job: Job, tokenizers: Tokenizers) -> Steps[RawResult]:
        encoding = self.encode(job, tokenizers[MAIN])
        prefix = Prefix(list(encoding.shared), job.images, encoding.image_prompt)
        by_question: list[list[Row]] = []
        # Rarely, a question's first token merges with the last of those that are shared.
        unshared: list[Row] = []

        def rows() -> Iterator[Row]:
            for question, group in zip(job.questions, encoding.rows, strict=True):
                self.check_rows(job, question, group)
                by_question.append([])
                for whole in group:
                    row = _after(prefix.ids, whole)
                    by_question[-1].append(row or whole)
                    if row:
                        yield row
                    else:
                        unshared.append(whole)

        by_row = (yield Pass(MAIN, rows(), prefix)).by_row
        if unshared:
            more = (yield Pass(MAIN, unshared, prefix._replace(ids=()))).by_row
            by_row = {**by_row, **more}
        question_logits = [
            self.read(question, [by_row[row] for row in group])
            for question, group in zip(job.questions, by_question, strict=True)
        ]
        return RawResult(question_logits, state_tokens=encoding.state_tokens)


def _after(start: Sequence[int], row: Row) -> Row | None:
    """Return what is left of the row after those ids, or None if it does not go on from them."""
    if not start:
        return row
    rest = row.ids[len(start) :]
    return evolve(row, ids=rest) if rest and row.ids[: len(start)] == start else None


def refuse(question: Question, message: str, *field: str) -> InvalidRequest:
    return InvalidRequest.of(Issue(("questions", question.id, question.type, *field), message))


def too_many_options(job: Job, question: Question, limit: str) -> TooManyOptions:
    count = len(question.options)
    return TooManyOptions.of(
        Issue(
            ("questions", question.id, question.type, "criteria"),
            f"{count} options do not fit {job.model}: {limit}",
            "too_many_options",
            {"options": count, "model": job.model},
        )
    )


def check_option_count(job: Job, question: Question, most: int) -> None:
    if len(question.options) > most:
        raise too_many_options(job, question, f"it takes at most {most}; split the question")


def fill(template: str, values: Mapping[str, str]) -> str:
    """Return the template with its placeholders filled.

    Braces in inserted text stay as they are.
    """
    return _PLACEHOLDER.sub(lambda match: values[match[1]], template)


def check_template(template: str, *known: str) -> None:
    if unknown := set(_PLACEHOLDER.findall(template)) - set(known):
        raise Fault(f"a template names {{{min(unknown)}}}, which its rows do not have")
