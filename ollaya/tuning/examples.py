"""Labelled rows: JSON Lines that carry their questions, or a table with a column per question."""

from collections.abc import Mapping
from pathlib import Path

from attrs import frozen

from ollaya.decision.jobs import Overflow
from ollaya.decision.questions import Content, Question, Questions, as_text
from ollaya.errors import InvalidInput, InvalidRequest
from ollaya.tables.delimited import fold
from ollaya.tables.reading import Record, Table
from ollaya.validation import validate

_TRUTHS = {"true": 1, "yes": 1, "y": 1, "t": 1, "1": 1, "false": 0, "no": 0, "n": 0, "f": 0, "0": 0}


@frozen
class Example:
    line: int
    state: Content
    questions: Questions
    # The place of the right option, by question id. A question may have none.
    labels: dict[str, int]
    # None leaves it to the model.
    overflow: Overflow | None = None


def read_examples(
    path: Path, questions: Questions | None, column: str | None, *, needs_labels: bool = True
) -> list[Example]:
    """`questions` serve the rows that have none. `needs_labels` keeps only labelled ones."""
    ids = [question.id for question in questions or ()]
    table = Table(path, [*ids, *filter(None, [column])])
    if table.header and not questions:
        raise InvalidInput(
            f"{path} does not say what its columns answer; give --questions or --preset"
        )
    if column:
        table.require(column)
    if needs_labels and ids and not any(map(table.has, ids)):
        raise InvalidInput(f"{path} has no column named after a question: {', '.join(ids)}")
    examples = []
    for record in table:
        try:
            examples.append(_example(table, record, questions, column, needs_labels))
        except (InvalidInput, InvalidRequest) as error:
            raise InvalidInput(f"line {record.line} of {path}: {error}") from None
    if not (examples := [example for example in examples if example.questions]):
        raise InvalidInput(f"{path} has no {'labelled ' * needs_labels}rows")
    return examples


def _example(
    table: Table, record: Record, given: Questions | None, column: str | None, needs_labels: bool
) -> Example:
    if record.problem:
        raise InvalidInput(record.problem)
    own = None if table.header else record.get("questions")
    questions = validate(own, Questions) if own is not None else given
    if not questions:
        raise InvalidInput("it has no questions; add them, or give --questions or --preset")
    ids = [question.id for question in questions]
    nested = None if table.header else record.get("labels")
    if nested is not None and not isinstance(nested, Mapping):
        raise InvalidInput("its labels must be an object, by question id")
    if nested and own is not None and (unknown := nested.keys() - set(ids)):
        raise InvalidInput(
            f"it has a label for {min(unknown)!r}, which is not one of its questions"
        )
    has_state = not table.header and not column and "state" in record.values
    state = table.state(
        record, "state" if has_state else column, without=[*ids, "labels", "questions"]
    )
    if state is None:
        raise InvalidInput("its state is empty")
    written = {q: as_text(record.get(q) if nested is None else nested.get(q)) for q in ids}
    labels = {q.id: _option(q, written[q.id]) for q in questions if written[q.id].strip()}
    asked = tuple(question for question in questions if question.id in labels or not needs_labels)
    return Example(record.line, state, Questions(asked), labels)


def _option(question: Question, text: str) -> int:
    options = list(question.options)
    if text in options:
        return options.index(text)
    # Spreadsheets write the level 2 as 2.0 or 2,00.
    whole, _, decimals = fold(text).replace(",", ".").partition(".")
    spellings = (
        {fold(text), whole} if whole.isdecimal() and not decimals.strip("0") else {fold(text)}
    )
    if question.type == "noul":
        found = [_TRUTHS[spelling] for spelling in spellings if spelling in _TRUTHS]
    else:
        by_key = [place for place, key in enumerate(options) if fold(key) in spellings]
        descriptions = enumerate(question.options.values())
        found = by_key or [
            place for place, words in descriptions if fold(as_text(words)) in spellings
        ]
    if len(found) != 1:
        expected = {"noul": "true or false", "score": f"a level from 0 to {len(options) - 1}"}
        raise InvalidInput(
            f"the label {text[:40]!r} for {question.id} is not "
            f"{expected.get(question.type, 'one of its choices')}"
        )
    return found[0]
