"""Pulls that go on without their client, so that a page can be reloaded or left meanwhile."""

from collections.abc import Awaitable, Callable

import trio
from attrs import Factory, define

from ollaya.server.http.call import OnLine
from ollaya.util.errors import OllayaError
from ollaya.util.jsontext import JsonObject

_MOST_ENDED = 16


@define(eq=False)
class _Download:
    # All of the model's bytes, as far as they were known at the start.
    size: int
    scope: trio.CancelScope = Factory(trio.CancelScope)
    status: str = "pulling manifest"
    # The latest line of each blob, by its digest.
    blobs: dict[str, JsonObject] = Factory(dict)
    warnings: list[str] = Factory(list)
    has_ended: bool = False
    failure: OllayaError | None = None

    async def take(self, line: JsonObject) -> None:
        if line.get("warning"):
            self.warnings = [*self.warnings[-2:], line["status"]]
            return
        self.status = line["status"]
        if "digest" in line:
            self.blobs[line["digest"]] = line

    def to_json(self) -> JsonObject:
        lines = self.blobs.values()
        return {
            "status": self.status,
            "completed": sum(line["completed"] for line in lines),
            "total": max(self.size, sum(line["total"] for line in lines)),
            "warnings": self.warnings,
            "done": self.has_ended,
            "failure": self.failure.to_json() if self.failure else None,
        }


class Downloads:
    """The running ones, and the last few that have ended, by the model's name."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._by_model: dict[str, _Download] = {}

    def start(self, model: str, size: int, pull: Callable[[OnLine], Awaitable[object]]) -> None:
        if model in self._by_model and not self._by_model[model].has_ended:
            return
        self.cancel(model)
        for name in [name for name, each in self._by_model.items() if each.has_ended][
            :-_MOST_ENDED
        ]:
            self.cancel(name)
        self._by_model[model] = _Download(size)
        self._nursery.start_soon(self._run, self._by_model[model], pull)

    def cancel(self, model: str) -> None:
        """Stop a download, or forget one that has ended. What it has fetched is resumed later."""
        if download := self._by_model.pop(model, None):
            download.scope.cancel()

    def report(self) -> list[JsonObject]:
        return [{"model": name} | each.to_json() for name, each in self._by_model.items()]

    async def _run(self, download: _Download, pull: Callable[[OnLine], Awaitable[object]]) -> None:
        with download.scope:
            try:
                await pull(download.take)
            except OllayaError as error:
                download.failure = error
            except Exception as error:
                download.failure = OllayaError(f"the download failed with {type(error).__name__}")
        download.has_ended = True
