"""Reads a collection's rows with their labels: one, a page, or all of a kind."""

import json
from collections.abc import Collection as Ids
from typing import Any, NamedTuple

from attrs import frozen

from ollaya.store.rows.collection import ON_THE_PAGE, SKIP, Collection, Doubt

_MOST_SUSPECTS = 100
# The ids of the rows that have a label from the page which is later than `:through`.
WAITING = f"""
    SELECT row FROM labels WHERE collection = :c AND {ON_THE_PAGE} AND serial > :through
    AND question IN (SELECT value FROM json_each(:questions))
"""


class Label(NamedTuple):
    """One row's answer to one question: a choice's label, a level's place, true or false."""

    # None for one that was removed, and that a model may have learnt.
    value: str | None
    origin: str
    time: float
    serial: int


@frozen(kw_only=True)
class StoredRow:
    """A row with all that is known of it."""

    key: str
    state: Any
    has_photo: bool
    is_uploaded: bool
    # As in a file's `ollaya_pick`.
    pick: str
    is_skipped: bool
    # By question id.
    labels: dict[str, Label]
    doubts: list[Doubt]
    rank: int

    @property
    def values(self) -> dict[str, str]:
        """The labels that stand, by question id."""
        return {key: each.value for key, each in self.labels.items() if each.value is not None}


@frozen(kw_only=True)
class Filter:
    """Which rows a list has."""

    search: str = ""
    # None for both kinds.
    is_labelled: bool | None = None
    # A question's id and one of its labels.
    answer: tuple[str, str] | None = None
    suspects_first: bool = False


class Page(NamedTuple):
    """Some rows of a list."""

    rows: list[StoredRow]
    # Where the next page starts, if there is one.
    after: int | None


def select(collection: Collection, condition: str, **values: object) -> list[StoredRow]:
    """Return the rows for which this SQL holds. It may end in an order and a limit."""
    found = collection.query(
        f"""SELECT key, state, has_photo, is_uploaded, pick, rank,
            (SELECT json_group_array(json_array(question, value, origin, time, serial))
                FROM labels WHERE row = rows.id),
            (SELECT json_group_array(json_array(question, answer, probability, is_still_wrong))
                FROM doubts WHERE row = rows.id)
        FROM rows WHERE {condition}""",
        **values,
    )
    return [_row(*each) for each in found]


def by_id(collection: Collection, row: int) -> StoredRow:
    return select(collection, "id = :row", row=row)[0]


def page(collection: Collection, wanted: Filter, count: int, after: int | None) -> Page:
    """Return the next rows of a list. Suspects are on its first page, beyond `count`."""
    conditions = ["1"]
    words = wanted.search.casefold().split()
    values: dict[str, object] = {f"word{index}": word for index, word in enumerate(words)}
    conditions += (f"instr(words, :{name})" for name in values)
    if wanted.is_labelled is not None:
        conditions.append("rank < 0" if wanted.is_labelled else "rank > 0")
    if wanted.answer:
        values |= dict(zip(("question", "value"), wanted.answer, strict=True))
        conditions.append(
            "EXISTS (SELECT 1 FROM labels"
            " WHERE row = rows.id AND question = :question AND value = :value)"
        )
    suspects = []
    if wanted.suspects_first:
        doubted = (
            "id IN (SELECT row FROM doubts WHERE collection = :c"
            f" ORDER BY is_still_wrong DESC, probability DESC LIMIT {_MOST_SUSPECTS})"
        )
        if after is None:
            suspects = select(collection, " AND ".join([*conditions, doubted]), **values)
            suspects.sort(key=lambda row: -max(doubt.probability for doubt in row.doubts))
        conditions.append(f"NOT {doubted}")
    if after is not None:
        conditions.append("rank > :after")
    own = f"collection = :c AND {' AND '.join(conditions)} ORDER BY rank LIMIT :count"
    rows = select(collection, own, after=after, count=count + 1, **values)
    return Page([*suspects, *rows[:count]], rows[count - 1].rank if len(rows) > count else None)


def changed_since(collection: Collection, serial: int) -> list[StoredRow]:
    """Return the rows whose labels were given, changed or removed after that, as they came."""
    own = "collection = :c AND changed > 0 AND changed > :serial ORDER BY +id"
    return select(collection, own, serial=serial)


def for_labelling(collection: Collection, labelled: int, others: int) -> list[StoredRow]:
    """Return a random sample of the uploaded rows without a label, then the latest with one."""
    # A key is a hash, so its order is random, and the same at every start.
    fresh = "collection = :c AND is_uploaded AND NOT answered ORDER BY key LIMIT :count"
    latest = "collection = :c AND rank < 0 AND NOT has_photo ORDER BY rank LIMIT :count"
    return [*select(collection, fresh, count=others), *select(collection, latest, count=labelled)]


def waiting(collection: Collection, digest: str, questions: Ids[str]) -> list[StoredRow]:
    """Return the rows with a label from the page that this model has not learnt."""
    given = unlearnt_by(collection, digest, questions)
    return select(collection, f"id IN ({WAITING}) ORDER BY changed", **given)


def count_waiting(collection: Collection, digest: str, questions: Ids[str]) -> int:
    sql = f"SELECT count(DISTINCT row) FROM ({WAITING})"
    return int(collection.query(sql, **unlearnt_by(collection, digest, questions)).fetchone()[0])


def unlearnt_by(collection: Collection, digest: str, questions: Ids[str]) -> dict[str, Any]:
    """Return the values that `WAITING` needs."""
    return {"through": collection.learnt_through(digest), "questions": json.dumps(list(questions))}


def _row(
    key: str,
    state: str,
    has_photo: int,
    is_uploaded: int,
    pick: str,
    rank: int,
    labels: str,
    doubts: str,
) -> StoredRow:
    by_question = {question: Label(*rest) for question, *rest in json.loads(labels)}
    return StoredRow(
        key=key,
        state=json.loads(state),
        has_photo=bool(has_photo),
        is_uploaded=bool(is_uploaded),
        pick=pick,
        is_skipped=by_question.pop(SKIP, None) is not None,
        labels=by_question,
        doubts=[Doubt(q, answer, p, bool(wrong)) for q, answer, p, wrong in json.loads(doubts)],
        rank=rank,
    )
