"""The SQLite file of rows and labels, and its transactions.

It has a rollback journal and overwrites what is deleted, so that no file keeps a deleted text. A
write-ahead log would.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ollaya.store import files
from ollaya.util.errors import StorageError

_FORMAT = 1
# An import of a large file holds the lock for some seconds, and for longer on a memory card.
_WAIT_SECONDS = 120
_SCHEMA = """
CREATE TABLE collections (
    id INTEGER PRIMARY KEY,
    -- A project's questions and text columns, as JSON.
    about TEXT NOT NULL DEFAULT '{}',
    labelled INTEGER NOT NULL DEFAULT 0,
    -- Counts every change of a label.
    serial INTEGER NOT NULL DEFAULT 0,
    changed_at REAL NOT NULL DEFAULT 0
);

CREATE TABLE owners (name TEXT PRIMARY KEY, collection INTEGER NOT NULL);

CREATE TABLE rows (
    id INTEGER PRIMARY KEY,
    collection INTEGER NOT NULL,
    key TEXT NOT NULL,
    has_photo INTEGER NOT NULL,
    is_uploaded INTEGER NOT NULL,
    pick TEXT NOT NULL DEFAULT '',
    -- How many questions it has a label for, and the serial of its last change.
    answered INTEGER NOT NULL DEFAULT 0,
    changed INTEGER NOT NULL DEFAULT 0,
    -- Its place in a list: the labelled ones from the latest, and then the others as they came.
    rank INTEGER AS (CASE WHEN answered THEN -changed ELSE id END),
    -- As JSON, and as the folded words that a search reads.
    state TEXT NOT NULL,
    words TEXT NOT NULL,
    UNIQUE (collection, key)
);

CREATE INDEX rows_in_order ON rows (collection, rank);

CREATE INDEX rows_by_change ON rows (collection, changed) WHERE changed > 0;

CREATE TABLE labels (
    row INTEGER NOT NULL REFERENCES rows ON DELETE CASCADE,
    -- Empty for the mark of a skipped row.
    question TEXT NOT NULL,
    collection INTEGER NOT NULL,
    -- NULL where a label was removed that a model may have learnt.
    value TEXT,
    origin TEXT NOT NULL,
    client TEXT NOT NULL,
    time REAL NOT NULL,
    serial INTEGER NOT NULL,
    was_learnt INTEGER NOT NULL,
    PRIMARY KEY (row, question)
) WITHOUT ROWID;

CREATE INDEX labels_by_serial ON labels (collection, origin, serial);

CREATE TABLE tallies (
    collection INTEGER NOT NULL,
    question TEXT NOT NULL,
    value TEXT NOT NULL,
    count INTEGER NOT NULL,
    UNIQUE (collection, question, value)
);

CREATE TRIGGER label_given AFTER INSERT ON labels WHEN new.value NOT NULL AND new.question != ''
BEGIN
    INSERT INTO tallies VALUES (new.collection, new.question, new.value, 1)
        ON CONFLICT (collection, question, value) DO UPDATE SET count = count + 1;
    UPDATE collections SET labelled = labelled + (SELECT answered = 0 FROM rows WHERE id = new.row)
        WHERE id = new.collection;
    UPDATE rows SET answered = answered + 1 WHERE id = new.row;
END;

CREATE TRIGGER label_gone AFTER DELETE ON labels WHEN old.value NOT NULL AND old.question != ''
BEGIN
    UPDATE tallies SET count = count - 1
        WHERE (collection, question, value) = (old.collection, old.question, old.value);
    DELETE FROM tallies WHERE collection = old.collection AND count = 0;
    UPDATE rows SET answered = answered - 1 WHERE id = old.row;
    UPDATE collections SET labelled = labelled - (SELECT answered = 0 FROM rows WHERE id = old.row)
        WHERE id = old.collection;
END;

CREATE TRIGGER row_going BEFORE DELETE ON rows BEGIN DELETE FROM labels WHERE row = old.id; END;

CREATE TABLE steps (
    id INTEGER PRIMARY KEY,
    row INTEGER NOT NULL REFERENCES rows ON DELETE CASCADE,
    collection INTEGER NOT NULL,
    client TEXT NOT NULL,
    question TEXT NOT NULL,
    value TEXT,
    -- What an undo puts back.
    earlier_value TEXT,
    earlier_client TEXT NOT NULL
);

CREATE INDEX steps_by_client ON steps (collection, client);

CREATE INDEX steps_by_row ON steps (row);

CREATE TABLE kept (
    row INTEGER NOT NULL REFERENCES rows ON DELETE CASCADE,
    owner TEXT NOT NULL,
    answers TEXT NOT NULL,
    kept_at REAL NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (row, owner)
);

CREATE TABLE doubts (
    row INTEGER NOT NULL REFERENCES rows ON DELETE CASCADE,
    question TEXT NOT NULL,
    collection INTEGER NOT NULL,
    answer TEXT NOT NULL,
    probability REAL NOT NULL,
    is_still_wrong INTEGER NOT NULL,
    PRIMARY KEY (row, question)
);

CREATE TABLE versions (
    collection INTEGER NOT NULL,
    -- A model, and the serial up to which it has learnt the labels that were given on the page.
    digest TEXT NOT NULL,
    through INTEGER NOT NULL,
    PRIMARY KEY (collection, digest)
);
"""


class Database:
    """The file, in a folder that only its owner can enter."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / "rows.db"

    @property
    def exists(self) -> bool:
        return self._path.exists()

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        """Yield a connection. What the block wrote is on disk when it ends, or not at all."""
        try:
            with closing(self._connect(writes)) as connection:
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                version = connection.execute("PRAGMA user_version").fetchone()[0]
                if version > _FORMAT:
                    raise StorageError(f"{self._path} is from a later Ollaya; upgrade this one")
                if version or writes:
                    yield connection if version else _with_tables(connection)
                else:
                    with closing(sqlite3.connect(":memory:")) as empty:
                        yield _with_tables(empty)
                connection.execute("COMMIT")
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"cannot use the rows in {self.folder}: {error}") from error

    def _connect(self, writes: bool) -> sqlite3.Connection:
        if writes and not self.exists:
            files.make_private_folder(self.folder)
            self._path.touch(0o600)
        place = self._path if self.exists else ":memory:"
        connection = sqlite3.connect(place, _WAIT_SECONDS, isolation_level=None)
        if writes:
            settings = "secure_delete = ON", "foreign_keys = ON", "synchronous = EXTRA"
            for setting in settings:
                connection.execute(f"PRAGMA {setting}")
        return connection


def _with_tables(connection: sqlite3.Connection) -> sqlite3.Connection:
    # One at a time, as `executescript` would end the transaction.
    for statement in _SCHEMA.split("\n\n"):
        connection.execute(statement)
    connection.execute(f"PRAGMA user_version = {_FORMAT}")
    return connection
