"""What the layouts of taught models share: they answer only the questions that they learnt."""

from collections.abc import Sequence

from ollaya.core.modes import TextMode
from ollaya.core.presets import is_built_in
from ollaya.core.questions import QUESTION_TYPES, Question, Questions
from ollaya.layouts.base import FixedMeaning
from ollaya.util.errors import InvalidRequest, Issue


class TaughtQuestions(FixedMeaning):
    """A layout that answers only the questions that it was taught."""

    text_mode = TextMode.PLAIN
    can_compare = True

    questions: Questions

    @property
    def capabilities(self) -> list[str]:
        taught = {question.type for question in self.questions}
        return [kind for kind in QUESTION_TYPES if kind in taught]

    @property
    def reads_fields(self) -> bool:
        return True

    def as_taught(self, question: Question) -> Question | None:
        return next(iter(self._taught_as(question)), None)

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        require_taught(model, self.questions, questions)

    def _taught_as(self, asked: Question) -> list[Question]:
        return taught_as(self.questions, asked)


def require_taught(model: str, taught: Sequence[Question], asked: Sequence[Question]) -> None:
    """Raise unless each asked question is one of those taught."""
    if unknown := [question.id for question in asked if not taught_as(taught, question)]:
        known = ", ".join(f"{question.id} ({question.type})" for question in taught)
        others = f", nor {len(unknown) - 1} more" if len(unknown) > 1 else ""
        message = (
            f"{model} was not taught this question{others}. It knows {known}; ask one with its "
            f"id, type and labels, which `ollaya show {model} --questions` lists"
        )
        raise InvalidRequest.of(Issue(("questions", unknown[0]), message))


def taught_as(taught: Sequence[Question], asked: Question) -> list[Question]:
    """Return the taught questions that are the asked one, the best match first."""
    same = (
        [q for q in taught if q.asks_the_same(asked)]
        or [q for q in taught if _outline(q) == _outline(asked)]
        or [q for q in taught if _is_reworded_preset(q, asked)]
    )
    return sorted(same, key=lambda question: question.id != asked.id)


def _is_reworded_preset(one: Question, other: Question) -> bool:
    """Whether they are one built-in question, whose levels a release has put in other words."""
    is_alike = (one.id, one.type, one.options.keys()) == (
        other.id,
        other.type,
        other.options.keys(),
    )
    return is_alike and (is_built_in(one) or is_built_in(other))


def _outline(question: Question) -> tuple[object, ...]:
    """Return its id, type and labels. A score's labels are its levels, whose order counts."""
    if question.type == "score":
        return question.id, question.type, list(question.options.values())
    return question.id, question.type, set(question.options)
