"""Which project or model owns which collection, and what goes when one of them does."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ollaya.store.rows import listing
from ollaya.store.rows.collection import ON_THE_PAGE, Collection, Origin
from ollaya.store.rows.database import Database

_PROJECT = "project "
_MODEL = "model "


def project_owner(project_id: str) -> str:
    return _PROJECT + project_id


def model_owner(key: str) -> str:
    return _MODEL + key


def project_of(collection: Collection) -> str | None:
    """Return the id of the project that owns the collection, if one does."""
    owners = [name for name in _owners(collection) if name.startswith(_PROJECT)]
    return owners[0].removeprefix(_PROJECT) if owners else None


class RowStore:
    """A store's rows and labels. Any number of threads and processes may use it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._database = Database(folder)
        self._photos = folder / "photos"

    @contextmanager
    def reading(self, owner: str) -> Iterator[Collection]:
        with self._database.transaction(writes=False) as connection:
            yield self._collection(connection, owner)

    @contextmanager
    def writing(self, owner: str, *, creates: bool = False) -> Iterator[Collection]:
        """Yield the owner's collection in a transaction. Only `creates` gives a new owner one."""
        with self._database.transaction(writes=creates or self._database.exists) as connection:
            collection = self._collection(connection, owner)
            if creates and not collection.id:
                collection = self._new_collection(connection)
                collection.query("INSERT INTO owners VALUES (:owner, :c)", owner=owner)
            yield collection

    @contextmanager
    def starting_anew(self, model: str, project: str | None) -> Iterator[Collection]:
        """Yield the collection of a model that was taught afresh: its project's, or a new one.

        Its kept states and its corrections come along. The rows of its earlier files do not.
        """
        with self._database.transaction(writes=True) as connection:
            old = self._collection(connection, model)
            new = self._collection(connection, project) if project else None
            if not (new and new.id):
                new = self._new_collection(connection)
            if new.id != old.id:
                _carry_over(model, old, new)
                _release(old, model)
                new.query("INSERT INTO owners VALUES (:owner, :c)", owner=model)
            yield new

    def forget(self, owner: str) -> None:
        """Delete all that only this owner has."""
        with self.writing(owner) as collection:
            _release(collection, owner)
        self.sweep_photos()

    def sweep_photos(self) -> None:
        """Delete the photos whose rows are gone."""
        if not self._photos.exists():
            return
        # A photo is written before its row, under this same lock.
        with self._database.transaction(writes=True) as connection:
            keys = {key for (key,) in connection.execute("SELECT key FROM rows WHERE has_photo")}
            for path in self._photos.iterdir():
                if path.name not in keys:
                    path.unlink()

    def _collection(self, connection: sqlite3.Connection, owner: str) -> Collection:
        found = connection.execute("SELECT collection FROM owners WHERE name = ?", (owner,))
        (number,) = found.fetchone() or (0,)
        return Collection(connection, number, self._photos)

    def _new_collection(self, connection: sqlite3.Connection) -> Collection:
        number = connection.execute("INSERT INTO collections DEFAULT VALUES").lastrowid
        assert number
        return Collection(connection, number, self._photos)


def remove_uploaded_rows(collection: Collection) -> None:
    """Delete the rows of a project's file. One that a model keeps for review stays as its own."""
    is_kept = "id IN (SELECT row FROM kept)"
    collection.query(f"UPDATE rows SET is_uploaded = 0 WHERE collection = :c AND {is_kept}")
    collection.query("DELETE FROM rows WHERE collection = :c AND is_uploaded")


def _owners(collection: Collection) -> list[str]:
    return [name for (name,) in collection.query("SELECT name FROM owners WHERE collection = :c")]


def _release(collection: Collection, owner: str) -> None:
    collection.query("DELETE FROM owners WHERE name = :owner", owner=owner)
    collection.query(
        "DELETE FROM kept WHERE owner = :owner"
        " AND (SELECT collection FROM rows WHERE id = row) = :c",
        owner=owner,
    )
    others = _owners(collection)
    if not any(name.startswith(_PROJECT) for name in others):
        remove_uploaded_rows(collection)
        collection.describe({})
    is_unwanted = "NOT is_uploaded AND id NOT IN (SELECT row FROM kept)"
    if any(name.startswith(_MODEL) for name in others):
        is_unwanted += " AND id NOT IN (SELECT row FROM labels WHERE collection = :c)"
    collection.query(f"DELETE FROM rows WHERE collection = :c AND {is_unwanted}")
    if not others:
        collection.query("DELETE FROM versions WHERE collection = :c")
        collection.query("DELETE FROM collections WHERE id = :c")


def _carry_over(model: str, old: Collection, new: Collection) -> None:
    corrected = f"SELECT row FROM labels WHERE collection = :c AND {ON_THE_PAGE}"
    own = "SELECT row FROM kept WHERE owner = :owner"
    wanted = f"collection = :c AND (id IN ({own}) OR (NOT is_uploaded AND id IN ({corrected})))"
    for row in listing.select(old, wanted, owner=model):
        photo = old.photo_path(row.key).read_bytes() if row.has_photo else b""
        moved = new.add_row(row.key, row.state, photo=photo)
        new.note_pick(moved, row.pick)
        for question, label in row.labels.items():
            if label.origin in (Origin.LABEL, Origin.REVIEW):
                new.set_label(moved, question, label.value, Origin(label.origin), at=label.time)
        new.query(
            "UPDATE kept SET row = :moved WHERE row = :row AND owner = :owner",
            moved=moved,
            row=old.require(row.key),
            owner=model,
        )
