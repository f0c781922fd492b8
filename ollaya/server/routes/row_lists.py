"""A page of a collection's rows, as a project's and a model's lists both give it."""

from collections.abc import Callable, Mapping, Sequence

from attrs import field, frozen

from ollaya.core.questions import Question
from ollaya.datasets import stored_labels
from ollaya.store.rows import listing
from ollaya.store.rows.collection import Collection
from ollaya.store.rows.listing import Filter, StoredRow
from ollaya.util.durations import timestamp
from ollaya.util.jsontext import JsonObject
from ollaya.util.validation import Fault, expect, wire

# Returns what a route calls each of a question's options, in their order.
Naming = Callable[[Question], Sequence[str]]

_MOST_ROWS = 100
_SEARCH_CHARACTERS = 200


def row_count(raw: object) -> int:
    if not 1 <= (count := expect(int, raw)) <= _MOST_ROWS:
        raise Fault(f"Input should be a number from 1 to {_MOST_ROWS}")
    return count


def _search(raw: object) -> str:
    if len(text := expect(str, raw)) > _SEARCH_CHARACTERS:
        raise Fault(f"String should have at most {_SEARCH_CHARACTERS} characters")
    return text


def _cursor(raw: object) -> int:
    if abs(cursor := expect(int, raw)) >= 2**63:
        raise Fault("Input should be the `next` of an earlier page")
    return cursor


@frozen(kw_only=True)
class RowQuery:
    """The fields of a body that asks for a page of rows."""

    count: int = field(default=20, metadata=wire(row_count))
    after: int | None = field(default=None, metadata=wire(_cursor))
    search: str = field(default="", metadata=wire(_search))
    labelled: bool | None = None
    question: str | None = None
    label: str | None = None
    suspects_first: bool = False


def page_json(
    collection: Collection, query: RowQuery, questions: Mapping[str, Question], naming: Naming
) -> JsonObject:
    names = {key: dict(zip(q.options, naming(q), strict=True)) for key, q in questions.items()}
    answer = None
    if query.label is not None:
        question = stored_labels.question_named(questions, query.question or "")
        values = {name: value for value, name in names[question.id].items()}
        answer = question.id, values.get(query.label, "")
    wanted = Filter(
        search=query.search,
        is_labelled=query.labelled,
        answer=answer,
        suspects_first=query.suspects_first,
    )
    page = listing.page(collection, wanted, query.count, query.after)
    rows = [_row_json(row, names) for row in page.rows]
    return {"rows": rows, "next": page.after} | standing_json(collection, questions, naming)


def standing_json(
    collection: Collection, questions: Mapping[str, Question], naming: Naming
) -> JsonObject:
    """Return the questions as they are now, and how many rows have each of their labels."""
    tallies = collection.tallies()
    return {
        "labelled": collection.totals.labelled,
        "questions": {key: question.source for key, question in questions.items()},
        "labels": {key: list(naming(question)) for key, question in questions.items()},
        "counts": {
            key: [tallies.get(key, {}).get(option, 0) for option in question.options]
            for key, question in questions.items()
        },
    }


def _row_json(row: StoredRow, names: Mapping[str, Mapping[str, str]]) -> JsonObject:
    labels = {key: names[key][v] for key, v in row.values.items() if v in names.get(key, ())}
    return {
        "id": row.key,
        "state": row.state,
        "has_photo": row.has_photo,
        "is_uploaded": row.is_uploaded,
        "skipped": row.is_skipped,
        "labels": labels,
        "given": {
            key: {"origin": row.labels[key].origin, "time": timestamp(row.labels[key].time)}
            for key in labels
        },
        "doubts": {
            each.question: {
                "answer": names[each.question][each.answer],
                "still_wrong": each.is_still_wrong,
            }
            for each in row.doubts
            if each.answer in names.get(each.question, ())
        },
    }
