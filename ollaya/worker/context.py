"""What all of a worker's orders share: the store, progress, and words for a user with no flags."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.settings import Settings
from ollaya.store.progress import Progress
from ollaya.store.projects import Project, ProjectFolder, Projects
from ollaya.util.jsontext import JsonObject

# Remedies that name a command or a flag, and what to say in their place.
_WITHOUT_FLAGS = {
    r", or for a table give its --encoding.*": ", or choose its encoding",
    r"name the text's column with --column": "give the name of the text's column",
    r"choose the text with --column": "leave that column out",
    r"check (which column )?--column( names)?": "choose another column",
    r"teach with --encoder \S+": "start a project that reads many languages",
    r"`ollaya label` adds some": "label more rows",
    r"; `ollaya label` helps to get them.*": "; label more rows",
}


class _Store(ModelStore):
    """A store that keeps a project's embeddings in its folder, so that they go with it."""

    project: ProjectFolder | None = None

    @property
    def embeddings_folder(self) -> Path:
        return self.project.embeddings if self.project else super().embeddings_folder


class Context:
    """The store, and the way to report to the daemon."""

    def __init__(self, report: Callable[[JsonObject], None]) -> None:
        self.store, self._report = _Store(Settings.from_environment()), report
        # What users call the files that messages name by their paths.
        self.names: dict[Path, str] = {}

    def enter(self, project_id: str) -> tuple[Project, ProjectFolder]:
        """Return the project that the worker is about from now on, and its folder."""
        projects = Projects(self.store)
        project = projects.get(project_id)
        folder = self.store.project = projects.folder(project)
        self.names |= {folder.rows: project.name, folder.labels: folder.labels.name}
        return project, folder

    def find(self, name: str) -> StoredModel:
        """Return a model, after pulling it if need be."""
        from ollaya.pipeline.local import find_or_pull

        return find_or_pull(self.store, name, Progress(self._report))

    def on_progress(self, doing: str, done: int, total: int) -> None:
        self._report({"status": doing, "completed": done, "total": total})

    def reworded(self, message: str) -> str:
        for remedy, instead in _WITHOUT_FLAGS.items():
            message = re.sub(remedy, instead, message)
        for path, name in self.names.items():
            message = message.replace(str(path), name)
        return message

    def all_reworded(self, messages: Iterable[str]) -> list[str]:
        return list(map(self.reworded, messages))
