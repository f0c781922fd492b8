"""What the layouts of taught models share: they answer only the questions that they learnt."""

from collections.abc import Sequence

from ollaya.core.modes import TextMode
from ollaya.core.presets import in_todays_words
from ollaya.core.questions import QUESTION_TYPES, Question, Questions
from ollaya.layouts.base import FixedMeaning
from ollaya.util.errors import InvalidRequest, Issue


class TaughtQuestions(FixedMeaning):
    """A layout that answers only the questions that it was taught."""

    text_mode = TextMode.CLEAN

    questions: Questions

    @property
    def capabilities(self) -> list[str]:
        taught = {question.type for question in self.questions}
        return [kind for kind in QUESTION_TYPES if kind in taught]

    def check_questions(self, model: str, questions: Sequence[Question]) -> None:
        if unknown := [question.id for question in questions if not self._taught_as(question)]:
            known = ", ".join(f"{question.id} ({question.type})" for question in self.questions)
            others = f", nor {len(unknown) - 1} more" if len(unknown) > 1 else ""
            message = (
                f"{model} was not taught this question{others}. It knows {known}; leave out "
                f"questions to ask those, or copy them from `ollaya show {model} --questions`"
            )
            raise InvalidRequest.of(Issue(("questions", unknown[0]), message))

    def _taught_as(self, asked: Question) -> list[Question]:
        same = [q for q in self.questions if q.asks_the_same(asked)] or [
            q for q in self.questions if in_todays_words(q).asks_the_same(in_todays_words(asked))
        ]
        return sorted(same, key=lambda question: question.id != asked.id)
