"""Which columns of some rows are the text and the labels, and which questions those answer."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from attrs import frozen

from ollaya.core.questions import Question, Questions
from ollaya.core.requests import parse_decide
from ollaya.datasets.label_columns import LabelColumn
from ollaya.models.model_store import ModelStore
from ollaya.models.presets import Presets
from ollaya.models.stored import StoredModel
from ollaya.tables.names import fold
from ollaya.util.errors import BadFlags, InvalidInput


def checked_questions(store: ModelStore, given: object, preset: str | None) -> Questions | None:
    """Return the questions that a user gave as JSON or as a preset's name, if any."""
    request = parse_decide({"model": "any", "state": "", "questions": given, "preset": preset})
    return Presets(store).get(request.preset).questions if request.preset else request.questions


@frozen
class Selection:
    """What the user says of the rows."""

    columns: Sequence[str] = ()
    labels: Sequence[LabelColumn] = ()
    # For rows that bring none. Without these, questions are made from the columns of labels.
    questions: Questions | None = None
    # Whether a value such as `door/1.jpg` stands for that photo. None leaves it to the rows.
    has_photos: bool | None = False

    @classmethod
    def of(
        cls,
        columns: Sequence[str],
        labels: Sequence[str],
        questions: Questions | None,
        model: StoredModel | None,
    ) -> Self:
        """Return the selection. Without `questions`, it has the model's own."""
        parsed = list(map(LabelColumn.parse, labels))
        if not model:
            return cls(columns, parsed, questions, None)
        sees = None if model.remote_name else bool(model.max_images)
        return cls(columns, parsed, questions or model.questions, sees)

    def __attrs_post_init__(self) -> None:
        named = Counter(map(fold, [*self.columns, *(label.name for label in self.labels)]))
        if repeated := [name for name, count in named.items() if count > 1]:
            raise BadFlags(f"the column {repeated[0]} is named twice among the text and labels")

    def questions_by_column(self) -> dict[LabelColumn, Question | None]:
        """Return each column of labels, with its question unless that is to be made from it."""
        known = self.questions or Questions(())
        if not self.labels:
            return {LabelColumn(question.id): question for question in known}
        if not known:
            return dict.fromkeys(self.labels)
        by_id = {fold(question.id): question for question in known}
        # One column can only be meant for a lone question, whatever its name.
        is_lone = len(known) == len(self.labels) == 1
        given: dict[LabelColumn, Question | None] = {}
        for column in self.labels:
            question = known[0] if is_lone else by_id.get(fold(column.name))
            if not question or column.type not in (None, question.type):
                listed = ", ".join(f"{each.id} ({each.type})" for each in known)
                raise InvalidInput(f"--label {column.name} matches none of the questions: {listed}")
            given[column] = question
        return given
