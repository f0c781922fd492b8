"""What all of a worker's orders share: the store, and the way to report progress."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ollaya.models.model_store import ModelStore
from ollaya.settings import Settings
from ollaya.store.progress import Progress
from ollaya.store.projects import Project, ProjectFolder, Projects
from ollaya.util.advice import Interface, Message, worded
from ollaya.util.jsontext import JsonObject


class _Store(ModelStore):
    """A store that keeps a project's embeddings in its folder, so that they go with it."""

    project: ProjectFolder | None = None

    @property
    def embeddings_folder(self) -> Path:
        return self.project.embeddings if self.project else super().embeddings_folder


class Context:
    """The store, and the way to report to the daemon."""

    def __init__(self, report: Callable[[JsonObject], None]) -> None:
        def on_count(doing: str, done: int, total: int) -> None:
            report({"status": doing, "completed": done, "total": total})

        self.store = _Store(Settings.from_environment())
        self.progress = Progress(report, on_count)

    def enter(self, project_id: str) -> tuple[Project, ProjectFolder]:
        """Make this the worker's current project, and return it with its folder."""
        projects = Projects(self.store)
        project = projects.get(project_id)
        self.store.project = projects.folder(project)
        return project, self.store.project


def for_the_page(messages: Iterable[Message]) -> list[str]:
    return [worded(message, Interface.PAGE) for message in messages]
