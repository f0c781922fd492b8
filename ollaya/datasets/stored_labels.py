"""What the labels in the row store mean, and how they follow a question that changes.

A stored label is one of `Question.options`. A choice also has any other label that a row has.
"""

from collections.abc import Mapping, Sequence

from ollaya.core.levels import option_names
from ollaya.core.questions import Question, Questions, as_text
from ollaya.datasets import labels
from ollaya.datasets.examples import Example
from ollaya.datasets.new_labels import with_labels
from ollaya.datasets.own_columns import CHOSEN
from ollaya.datasets.rows import RowId
from ollaya.store.rows.collection import Collection
from ollaya.store.rows.listing import StoredRow
from ollaya.util import limits
from ollaya.util.errors import InvalidInput
from ollaya.util.phrases import count_of
from ollaya.util.validation import validate

# In place of a file, in the id of an example that was read from the row store. Its `where` is then
# the stored row's key.
STORED = "<stored>"
_LABEL_CHARACTERS = 200


def questions_in(collection: Collection, taught: Sequence[Question] = ()) -> dict[str, Question]:
    """Return its project's questions by id, or else those `taught`, with the labels in use."""
    declared = collection.about.get("questions")
    tallies = collection.tallies()
    questions = {}
    for question in validate(declared, Questions) if declared else taught:
        added = [each for each in tallies.get(question.id, ()) if each not in question.options]
        added = added[: limits.CHOICE_OPTIONS - len(question.options)]
        has_more = added and question.type == "choice"
        questions[question.id] = with_labels(question, added) if has_more else question
    return questions


def question_named(questions: Mapping[str, Question], key: str) -> Question:
    if key not in questions:
        raise InvalidInput(f"the questions are {', '.join(questions)}")
    return questions[key]


def stored_value(question: Question, written: str, *, may_be_new: bool = False) -> str:
    """Return the option that a person's label means, in any case, or a choice's new label."""
    label = (
        " ".join(labels.written(written).split()) if written not in question.options else written
    )
    if question.type == "choice":
        alike = [
            each for each in question.options if labels.spelling(each) == labels.spelling(label)
        ]
        if label in question.options or alike:
            return label if label in question.options else alike[0]
    option = labels.read_column(question, [label], prefers_names=True)[label]
    if option >= 0:
        return list(question.options)[option]
    if not may_be_new:
        raise InvalidInput(labels.not_an_option(question, label))
    if question.type != "choice" or not 0 < len(label) <= _LABEL_CHARACTERS:
        raise InvalidInput(
            f"only a choice can get a new label, of 1 to {_LABEL_CHARACTERS} characters"
        )
    if len(question.options) >= limits.CHOICE_OPTIONS:
        raise InvalidInput(f"a choice has at most {limits.CHOICE_OPTIONS} labels; merge some")
    return label


def renamed(question: Question, old: str, new: str) -> tuple[Question, dict[str, str]]:
    """Return the question with one answer renamed or merged, and what each label becomes."""
    if question.type == "noul":
        raise InvalidInput("yes and no cannot be renamed; reword the question")
    source = stored_value(question, old)
    name = " ".join(new.split())
    if not 0 < len(name) <= _LABEL_CHARACTERS:
        raise InvalidInput(f"an answer's name has 1 to {_LABEL_CHARACTERS} characters")
    names = dict(zip(question.options, option_names(question), strict=True))
    others = [key for key in names if key != source]
    same = [key for key in others if labels.spelling(names[key]) == labels.spelling(name)]
    if same and len(others) < 2:
        raise InvalidInput("a question needs two answers, so its last two cannot be merged")
    options = {key: text for key, text in question.options.items() if key != source or not same}
    criteria: object
    if question.type == "score":
        criteria = [name if key == source else text for key, text in options.items()]
        values = {key: str(place) for place, key in enumerate(options)}
    else:
        values = {key: name if key == source else key for key in options}
        described = {values[key]: text for key, text in options.items()}
        criteria = described if any(described.values()) else list(described)
    if same:
        values[source] = values[same[0]]
    return validate({question.id: question.source | {"criteria": criteria}}, Questions)[0], values


def carried_over(old: Question | None, new: Question, counts: Mapping[str, int]) -> dict[str, str]:
    """Return what each label in use becomes when a question changes. Raise if one would be lost."""
    values = {key: key for key in counts}
    if old and old.type != new.type and counts:
        raise InvalidInput(f"{new.id} has labels, so its kind cannot change; add another question")
    if old and new.type == "score":
        places = {as_text(text): key for key, text in new.options.items()}
        moved = {key: places.get(as_text(text), "") for key, text in old.options.items()}
        if all(moved.get(key) for key in counts) or len(old.options) != len(new.options):
            values = {key: moved.get(key, "") for key in counts}
    elif new.type == "choice":
        by_spelling = {labels.spelling(key): key for key in new.options}
        values = {
            k: k if k in new.options else by_spelling.get(labels.spelling(k), "") for k in counts
        }
    for key, value in values.items():
        if value not in new.options:
            name = as_text(old.options.get(key)) if old and old.type == "score" else key
            raise InvalidInput(
                f"{new.id} would lose the answer {name[:40]!r}, the label of "
                f"{count_of(counts[key], 'row')}; keep it here, and then rename or merge it"
            )
    return values


def example_of(
    collection: Collection, row: StoredRow, number: int, questions: Sequence[Question]
) -> Example:
    """Return a stored row with its labels for these questions."""
    values = row.values
    return Example(
        RowId(STORED, number),
        row.key,
        row.state,
        Questions(tuple(questions)),
        {
            q.id: list(q.options).index(values[q.id])
            for q in questions
            if values.get(q.id) in q.options
        },
        photo=collection.photo_path(row.key) if row.has_photo else None,
        is_chosen=row.pick == CHOSEN,
        withdrawn=row.labels.keys() - values.keys(),
    )
