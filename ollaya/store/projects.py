"""Labelling projects: an uploaded file in a private folder, and a collection of its rows."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from attrs import Factory, asdict, evolve, field, frozen

from ollaya.core.modes import TextMode
from ollaya.core.requests import member_of
from ollaya.store import files
from ollaya.store.manifest import BadDocument, parse_document, structure
from ollaya.store.rows.owners import project_owner
from ollaya.store.store import Store
from ollaya.util import jsontext, limits
from ollaya.util.errors import InvalidInput, NotFound, StorageError, storage_errors
from ollaya.util.validation import wire

PROJECT_ID = re.compile(r"[0-9a-f]{16}")
_DESCRIPTION = "project.json"


@frozen(kw_only=True)
class Project:
    """What is known of an uploaded file, and what the user asks about its rows."""

    id: str
    # The file's name on the user's machine. It is never used as a path.
    name: str
    # That of the stored copy, which says how it is read.
    suffix: str
    created_at: float
    rows: int
    columns: list[str]
    # The first rows' cells, shortened.
    sample: list[list[str]]
    notes: list[str]
    # Until there are questions, these two are suggestions. The collection has the last word on the
    # columns and the questions, as they change together with its labels.
    text_columns: list[str]
    encoder: str
    questions: dict[str, Any] = Factory(dict)
    # The columns that look like labels, each with its `question` and how many `rows` it fills.
    label_columns: dict[str, Any] = Factory(dict)
    # False if the file came without a header, and the stored copy was given one.
    has_header: bool = True
    # How its rows are read. None leaves that to the questions.
    text: TextMode | None = field(default=None, metadata=wire(member_of(TextMode)))
    # The model that was last taught from it.
    model: str | None = None
    # That model's digest then, and when its teaching began.
    model_digest: str | None = None
    taught_at: float = 0.0


@frozen
class ProjectFolder:
    """Where a project's files are."""

    path: Path
    suffix: str

    @property
    def rows(self) -> Path:
        return self.path / f"rows{self.suffix}"

    @property
    def labels(self) -> Path:
        """Its last download of labels."""
        return self.path / f"labelled{'.tsv' if self.suffix == '.tsv' else '.csv'}"

    @property
    def first_labels(self) -> Path:
        """Where a project of the first format has its labels, until they move to its collection."""
        return self.path / "labels.csv"

    @property
    def answers(self) -> Path:
        return self.path / f"answers{'.csv' if self.suffix == '.txt' else self.suffix}"

    @property
    def embeddings(self) -> Path:
        return self.path / "embeddings"

    def read_progress(self) -> jsontext.JsonObject:
        """Return each question's `history` of accuracy, and in the first format `labelled`."""
        # It only describes the labels, so losing it loses nothing of the user's.
        with suppress(OSError, ValueError):
            return dict(json.loads((self.path / "progress.json").read_bytes()))
        return {"labelled": 0, "history": {}}

    def write_progress(self, progress: jsontext.JsonObject) -> None:
        files.write_privately(self.path / "progress.json", jsontext.compact(progress))


class Projects:
    """The projects in a store."""

    def __init__(self, store: Store) -> None:
        self._root = store.root / "projects"
        self._rows = store.rows
        # Shared by the uploads in progress, whose folders would otherwise look abandoned.
        self._uploads_lock = store.root / "locks/uploads"

    def folder(self, project: Project) -> ProjectFolder:
        return ProjectFolder(self._root / project.id, project.suffix)

    def all(self) -> list[Project]:
        """Return those that can be read, the newest first."""
        found = []
        for path in self._root.glob(f"*/{_DESCRIPTION}"):
            with suppress(StorageError, NotFound):
                found.append(self.get(path.parent.name))
        return sorted(found, key=lambda project: -project.created_at)

    def get(self, project_id: str) -> Project:
        try:
            data = (self._root / project_id / _DESCRIPTION).read_bytes()
            described = parse_document(data, _DESCRIPTION) | {"id": project_id}
            project: Project = structure(described, Project, _DESCRIPTION)
        except FileNotFoundError:
            raise _not_found() from None
        except (OSError, BadDocument) as error:
            raise StorageError(f"cannot read the project {project_id}: {error}") from None
        with self._rows.reading(project_owner(project_id)) as collection:
            return evolve(project, **collection.about)

    def save(self, project: Project) -> None:
        with storage_errors("write the project"):
            path = self.folder(project).path / _DESCRIPTION
            files.write_privately(path, jsontext.indented(asdict(project)))

    @contextmanager
    def new_folder(self, suffix: str, size: int) -> Iterator[ProjectFolder]:
        """Yield a folder for an upload of that size. It stays only if a project is saved in it."""
        path = self._root / os.urandom(8).hex()
        with storage_errors("keep the upload"), ExitStack() as stack:
            self.remove_unfinished()
            stack.enter_context(files.locked(self._uploads_lock, shared=True))
            if len(list(self._root.glob("*"))) >= limits.PROJECTS:
                raise InvalidInput(f"there are {limits.PROJECTS} projects; delete one first")
            files.require_space("keep the upload", [(self._root, size)])
            files.make_private_folder(path)
            try:
                yield ProjectFolder(path, suffix)
            finally:
                if not (path / _DESCRIPTION).exists():
                    files.remove_tree(path)

    def delete(self, project_id: str) -> None:
        """Remove a project, even a damaged one, with all that was made of its rows."""
        if not (path := self._root / project_id).is_dir():
            raise _not_found()
        with storage_errors("delete the project"):
            self._rows.forget(project_owner(project_id))
            files.remove_tree(path)

    def remove_unfinished(self) -> None:
        """Remove the uploads that a crash cut off, unless one is in progress."""
        with suppress(BlockingIOError), files.locked(self._uploads_lock, when_busy=files.give_up):
            for path in self._root.glob("*"):
                if not any((path / name).exists() for name in (_DESCRIPTION, "labels.csv")):
                    files.remove_tree(path)


def _not_found() -> NotFound:
    return NotFound("there is no such project; it may have been deleted")
