"""One collection of rows inside a transaction: adding rows, and changing their labels."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from ollaya.store import files
from ollaya.util import jsontext
from ollaya.util.errors import InvalidInput
from ollaya.util.jsontext import JsonObject

# In place of a question, for the mark of a row that is never offered again.
SKIP = ""
_STEPS_KEPT = 1000


class Origin(StrEnum):
    """Where a label was given."""

    LABEL = "label"
    REVIEW = "review"
    FILE = "file"
    ADD = "add"
    TEACHER = "teacher"


# As SQL. Such a label is nowhere else, and waits until a model has learnt it.
ON_THE_PAGE = f"origin IN ('{Origin.LABEL}', '{Origin.REVIEW}')"


class Doubt(NamedTuple):
    """A label that a model would rather answer otherwise."""

    question: str
    answer: str
    probability: float
    # Whether it does so even after it has learnt the label.
    is_still_wrong: bool = False


class Totals(NamedTuple):
    """How many rows have a label, and the serial and the time of the last change."""

    labelled: int = 0
    serial: int = 0
    changed_at: float = 0.0


class Collection:
    """A project's or a model's rows. A row's `key` is a hash of its wording."""

    def __init__(self, connection: sqlite3.Connection, number: int, photos: Path) -> None:
        """Take collection `number`. That of an owner without one is 0, and has no rows."""
        self.connection = connection
        self.id = number
        self._photos = photos

    def query(self, sql: str, **values: object) -> sqlite3.Cursor:
        """Run a statement, in which `:c` is this collection."""
        return self.connection.execute(sql, values | {"c": self.id})

    @property
    def about(self) -> JsonObject:
        """The `questions` and `text_columns` of the project that owns it, if one does."""
        found = self.query("SELECT about FROM collections WHERE id = :c").fetchone()
        return dict(json.loads(found[0])) if found else {}

    def describe(self, about: JsonObject) -> None:
        self.query(
            "UPDATE collections SET about = :about, changed_at = :now, serial = serial + 1"
            " WHERE id = :c AND about != :about",
            about=json.dumps(about),
            now=time.time(),
        )

    @property
    def totals(self) -> Totals:
        sql = "SELECT labelled, serial, changed_at FROM collections WHERE id = :c"
        return Totals(*self.query(sql).fetchone() or ())

    def tallies(self) -> dict[str, dict[str, int]]:
        """Return how many rows have each label, by question id, in the order of first use."""
        found: dict[str, dict[str, int]] = {}
        sql = "SELECT question, value, count FROM tallies WHERE collection = :c ORDER BY rowid"
        for question, value, count in self.query(sql):
            found.setdefault(question, {})[value] = count
        return found

    def find(self, key: str) -> int | None:
        sql = "SELECT id FROM rows WHERE collection = :c AND key = :key"
        found = self.query(sql, key=key).fetchone()
        return int(found[0]) if found else None

    def require(self, key: str) -> int:
        if (row := self.find(key)) is None:
            raise InvalidInput("there is no such row; it may have been deleted")
        return row

    def add_row(
        self, key: str, state: Any, *, photo: bytes = b"", is_uploaded: bool = False
    ) -> int:
        """Return the id of the row that has this key, which is added if there is none."""
        if photo and not self.photo_path(key).exists():
            files.make_private_folder(self._photos)
            files.write_privately(self.photo_path(key), photo)
        state = jsontext.whole_characters(state)
        self.query(
            "INSERT INTO rows (collection, key, has_photo, is_uploaded, state, words)"
            " VALUES (:c, :key, :has_photo, :is_uploaded, :state, :words)"
            " ON CONFLICT (collection, key) DO UPDATE SET is_uploaded = 1 WHERE :is_uploaded",
            key=key,
            has_photo=bool(photo),
            is_uploaded=is_uploaded,
            state=jsontext.compact(state).decode(),
            words="\n".join(_values(state)).casefold(),
        )
        return self.require(key)

    def photo_path(self, key: str) -> Path:
        return self._photos / key

    def note_pick(self, row: int, pick: str) -> None:
        """Keep how a row was come by, unless an earlier label of its has said so."""
        sql = "UPDATE rows SET pick = :pick WHERE id = :row AND NOT answered"
        self.query(sql, row=row, pick=pick)

    def set_label(
        self,
        row: int,
        question: str,
        value: str | None,
        origin: Origin,
        *,
        client: str = "",
        at: float | None = None,
    ) -> None:
        """Give a label, or with None remove it. One from the time `at` yields to a later one."""
        own = "WHERE row = :row AND question = :question"
        sql = f"SELECT time, was_learnt FROM labels {own}"
        earlier = self.query(sql, row=row, question=question).fetchone()
        if at is not None and earlier and earlier[0] > at:
            return
        at = time.time() if at is None else at
        was_learnt = bool(earlier and earlier[1])
        self.query(
            "UPDATE collections SET serial = serial + 1, changed_at = max(changed_at, :at)"
            " WHERE id = :c",
            at=at,
        )
        serial = self.totals.serial
        for table in "labels", "doubts":
            self.query(f"DELETE FROM {table} {own}", row=row, question=question)
        if value is not None or was_learnt:
            self.connection.execute(
                "INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (row, question, self.id, value, origin, client, at, serial, was_learnt),
            )
        self.query("UPDATE rows SET changed = :serial WHERE id = :row", row=row, serial=serial)

    def take_step(self, row: int, question: str, value: str | None, client: str) -> None:
        """Set a label from the Label screen, as a step that this client can take back."""
        earlier_value, earlier_client = self._current(row, question)
        step = self.connection.execute(
            "INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (row, self.id, client, question, value, earlier_value, earlier_client),
        ).lastrowid
        self.query("DELETE FROM steps WHERE id <= :step - :kept", step=step, kept=_STEPS_KEPT)
        self.set_label(row, question, value, Origin.LABEL, client=client)

    def can_undo(self, client: str) -> bool:
        sql = "SELECT 1 FROM steps WHERE collection = :c AND client = :client"
        return bool(self.query(sql, client=client).fetchone())

    def undo(self, client: str) -> tuple[int, str] | None:
        """Take back the client's last step that still stands, and return its row and question."""
        steps = self.query(
            "SELECT id, row, question, value, earlier_value, earlier_client FROM steps"
            " WHERE collection = :c AND client = :client ORDER BY id DESC",
            client=client,
        )
        for step, row, question, value, earlier_value, earlier_client in steps.fetchall():
            self.query("DELETE FROM steps WHERE id = :step", step=step)
            present, giver = self._current(row, question)
            if present == value and (value is None or giver == client):
                self.set_label(row, question, earlier_value, Origin.LABEL, client=earlier_client)
                return row, question
        return None

    def relabel(self, question: str, values: Mapping[str, str]) -> None:
        """Replace some of a question's labels all at once, as when its answers are renamed."""
        if not (changes := {old: new for old, new in values.items() if old != new}):
            return
        own = "collection = :c AND question = :question"
        given = {"question": question, "changes": json.dumps(changes)}
        for table, column in ("labels", "value"), ("steps", "value"), ("steps", "earlier_value"):
            self.query(
                f"UPDATE {table} SET {column} ="
                f" (SELECT value FROM json_each(:changes) WHERE key = {table}.{column})"
                f" WHERE {own} AND {column} IN (SELECT key FROM json_each(:changes))",
                **given,
            )
        for table in "tallies", "doubts":
            self.query(f"DELETE FROM {table} WHERE {own}", **given)
        self.query(
            "INSERT INTO tallies SELECT collection, question, value, count(*) FROM labels"
            f" WHERE {own} AND value NOT NULL GROUP BY value ORDER BY min(serial)",
            **given,
        )

    def set_doubts(self, doubts: Iterable[tuple[str, Doubt]], *, keeps_still_wrong: bool) -> None:
        """Replace the doubts with these, which come with their rows' keys."""
        sql = "DELETE FROM doubts WHERE collection = :c AND NOT (:keeps AND is_still_wrong)"
        self.query(sql, keeps=keeps_still_wrong)
        for key, doubt in doubts:
            self.query(
                "INSERT OR IGNORE INTO doubts"
                " SELECT row, question, :c, :answer, :probability, :is_still_wrong FROM labels"
                " WHERE row = :row AND question = :question AND value != :answer",
                row=self.find(key),
                **doubt._asdict(),
            )

    def learnt_through(self, digest: str) -> int:
        """Return the serial up to which that model has learnt the labels from the page."""
        sql = "SELECT through FROM versions WHERE collection = :c AND digest = :digest"
        found = self.query(sql, digest=digest).fetchone()
        return int(found[0]) if found else 0

    def note_learnt(self, digest: str, through: int) -> None:
        self.query("REPLACE INTO versions VALUES (:c, :digest, :to)", digest=digest, to=through)
        self.query(
            "UPDATE labels SET was_learnt = 1 WHERE collection = :c AND NOT was_learnt"
            f" AND question != '' AND (serial <= :to OR NOT {ON_THE_PAGE})",
            to=through,
        )

    def _current(self, row: int, question: str) -> tuple[str | None, str]:
        """Return a label's value and the client that gave it."""
        sql = "SELECT value, client FROM labels WHERE row = :row AND question = :question"
        value, client = self.query(sql, row=row, question=question).fetchone() or (None, "")
        return value, client


def _values(state: Any) -> Iterator[str]:
    if isinstance(state, dict | list):
        for item in state.values() if isinstance(state, dict) else state:
            yield from _values(item)
    else:
        yield str(state)
