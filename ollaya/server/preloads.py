"""`OLLAYA_PRELOAD`: models that are loaded ahead of any request, and kept."""

import logging

import trio

from ollaya.errors import OllayaError
from ollaya.server.scheduler import Scheduler
from ollaya.store import resolve
from ollaya.store.model import Model
from ollaya.store.store import Store

log = logging.getLogger("ollaya")


class Preloads:
    def __init__(self, store: Store, scheduler: Scheduler, nursery: trio.Nursery) -> None:
        self._store, self._scheduler, self._nursery = store, scheduler, nursery
        # Why each name is not loaded yet.
        self.unready: dict[str, str] = {}
        # The digests that each name stood for when its last load began. A failure forgets them.
        self._begun: dict[str, list[str]] = {}

    def refresh(self) -> None:
        """Load whatever the names stand for now, which any process may have changed."""
        for name in self._store.settings.preload:
            try:
                models = resolve.answering_models(self._store, resolve.find(self._store, name))
            except OllayaError as error:
                self._fail(name, error)
                continue
            if self._begun.get(name) != (digests := [model.digest for model in models]):
                self._begun[name] = digests
                self.unready.setdefault(name, "loading")
                self._nursery.start_soon(self._load, name, models)

    async def _load(self, name: str, models: list[Model]) -> None:
        try:
            for model in models:
                self._scheduler.pinned.add(model.digest)
                await self._scheduler.run(model, None, None)
        except OllayaError as error:
            self._fail(name, error)
        else:
            self.unready.pop(name, None)

    def _fail(self, name: str, error: OllayaError) -> None:
        if self.unready.get(name) != str(error):
            log.error("OLLAYA_PRELOAD: %s", error)
        self.unready[name] = str(error)
        self._begun.pop(name, None)
