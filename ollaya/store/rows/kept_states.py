"""The states on which a model was unsure. They are rows of its collection, with its answers."""

import json
from collections.abc import Collection as Ids
from collections.abc import Iterable
from typing import Any, NamedTuple

from ollaya.store.rows import listing
from ollaya.store.rows.collection import Collection, Origin
from ollaya.store.rows.listing import StoredRow
from ollaya.util import jsontext, limits
from ollaya.util.jsontext import JsonObject

_OWN = "id IN (SELECT row FROM kept WHERE owner = :owner)"


class Arrival(NamedTuple):
    """A state that is to be kept."""

    key: str
    state: Any
    photo: bytes
    kept_at: float
    # What the model said, as on the wire.
    answers: JsonObject


class KeptState(NamedTuple):
    """A row that is kept for review."""

    row: StoredRow
    kept_at: float
    answers: JsonObject


class KeptStates:
    """One model's kept states, inside a transaction."""

    def __init__(self, collection: Collection, owner: str) -> None:
        self.collection = collection
        self._owner = owner

    def add(self, arrival: Arrival) -> int:
        """Keep a state, and return its row's id. One that is kept already gets the new answers."""
        row = self.collection.add_row(arrival.key, arrival.state, photo=arrival.photo)
        self.collection.query(
            "INSERT INTO kept VALUES (:row, :owner, :answers, :kept_at, :size)"
            " ON CONFLICT (row, owner) DO UPDATE SET answers = :answers",
            row=row,
            owner=self._owner,
            answers=json.dumps(arrival.answers),
            kept_at=arrival.kept_at,
            size=len(arrival.photo) + len(jsontext.compact(arrival.state)),
        )
        return row

    def expire(self, held: Ids[str] = ()) -> None:
        """Drop the oldest without a label that are past the limits, but none that is `held`."""
        unlabelled = self.collection.query(
            "SELECT key, size FROM kept JOIN rows ON id = row"
            " WHERE owner = :owner AND NOT answered ORDER BY kept_at DESC",
            owner=self._owner,
        ).fetchall()
        total = 0
        held_first = sorted(unlabelled, key=lambda each: each[0] not in held)
        for count, (key, size) in enumerate(held_first, 1):
            total += size
            if count > limits.KEPT_STATES or total > limits.KEPT_BYTES:
                self._drop("key = :key", keeps_labelled=True, key=key)

    def to_review(self, digest: str, questions: Ids[str]) -> list[KeptState]:
        """Return those that have no label, wait to be learnt or are still wrong, newest first."""
        wrong = "SELECT row FROM doubts WHERE collection = :c AND is_still_wrong"
        rows = listing.select(
            self.collection,
            f"{_OWN} AND (NOT answered OR id IN ({listing.WAITING}) OR id IN ({wrong}))",
            owner=self._owner,
            **listing.unlearnt_by(self.collection, digest, questions),
        )
        sql = "SELECT kept_at, answers FROM kept WHERE row = :row AND owner = :owner"
        found = []
        for row in rows:
            own = self.collection.query(sql, row=self.collection.find(row.key), owner=self._owner)
            kept_at, answers = own.fetchone()
            found.append(KeptState(row, kept_at, json.loads(answers)))
        return sorted(found, key=lambda each: -each.kept_at)

    def count_corrected(self) -> int:
        """Return how many rows have a label from Review, learnt or not."""
        sql = (
            "SELECT count(DISTINCT row) FROM labels"
            " WHERE collection = :c AND origin = :origin AND value NOT NULL"
        )
        return int(self.collection.query(sql, origin=Origin.REVIEW).fetchone()[0])

    def remove(self, keys: Iterable[str]) -> None:
        """Delete these rows with their labels. One of a project's file only leaves the review."""
        for key in keys:
            self._drop("key = :key", keeps_labelled=False, key=key)

    def clear(self, *, corrections: bool) -> None:
        """Delete those that have no label, and with `corrections` all the others too."""
        self._drop(
            _OWN if corrections else f"{_OWN} AND NOT answered", keeps_labelled=not corrections
        )

    def _drop(self, condition: str, *, keeps_labelled: bool, **values: object) -> None:
        query = self.collection.query
        sql = f"SELECT id FROM rows WHERE collection = :c AND {condition}"
        for (row,) in query(sql, owner=self._owner, **values).fetchall():
            query(
                "DELETE FROM kept WHERE row = :row AND owner = :owner", row=row, owner=self._owner
            )
            # A removed label counts too, as its model has yet to unlearn it.
            query(
                "DELETE FROM rows WHERE id = :row AND NOT is_uploaded"
                " AND NOT EXISTS (SELECT 1 FROM kept WHERE row = :row)"
                " AND NOT (:keeps AND EXISTS (SELECT 1 FROM labels WHERE row = :row))",
                row=row,
                keeps=keeps_labelled,
            )
