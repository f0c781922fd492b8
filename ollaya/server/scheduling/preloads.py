"""`OLLAYA_PRELOAD`: models that are loaded ahead of any request, and kept."""

import logging
from collections.abc import Collection

import trio

from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.server.scheduling.scheduler import Scheduler
from ollaya.util.errors import OllayaError

log = logging.getLogger("ollaya")


class Preloads:
    """Keeps the models of `OLLAYA_PRELOAD` loaded."""

    def __init__(self, store: ModelStore, scheduler: Scheduler, nursery: trio.Nursery) -> None:
        self._store = store
        self._scheduler = scheduler
        self._nursery = nursery
        # What each name stood for when the store was last read.
        self._models: dict[str, list[StoredModel]] = {}
        self._failures: dict[str, str] = {}
        # Digests that a task of ours waits for.
        self._loading: set[str] = set()

    def follow_store(self, leave_unloaded: Collection[str] = ()) -> None:
        """Load what the names have come to stand for, which any process may have changed."""
        for name in self._store.settings.preload:
            try:
                models = resolve.answering_models(self._store, resolve.find(self._store, name))
            except OllayaError as error:
                self._models.pop(name, None)
                self._fail(name, str(error))
                continue
            models = [model for model in models if not model.remote_name]
            known = {model.digest for model in self._models.get(name, ())}
            self._models[name] = models
            for model in models:
                if model.digest not in known and model.digest not in leave_unloaded:
                    self._failures.pop(name, None)
                    self._start(name, model)
        self._scheduler.preloaded = {m.digest for models in self._models.values() for m in models}

    def check(self) -> dict[str, str]:
        """Return why each name that is not loaded is not, and start loading those again."""
        count = len(self._scheduler.preloaded)
        slots = self._store.settings.max_loaded_models
        if count > slots:
            reason = (
                f"with routers' targets it names {count} models; raise OLLAYA_MAX_LOADED_MODELS"
            )
            return {"OLLAYA_PRELOAD": reason}
        unready = {}
        for name in self._store.settings.preload:
            models = self._models.get(name, [])
            absent = [model for model in models if not self._scheduler.is_loaded(model.digest)]
            for model in absent:
                self._start(name, model)
            if absent or name not in self._models:
                unready[name] = self._failures.get(name, "loading")
        return unready

    def _start(self, name: str, model: StoredModel) -> None:
        if model.digest not in self._loading:
            self._loading.add(model.digest)
            self._nursery.start_soon(self._load, name, model)

    async def _load(self, name: str, model: StoredModel) -> None:
        try:
            await self._scheduler.run(model, None, None)
        except Exception as error:
            self._fail(name, str(error) if isinstance(error, OllayaError) else "see the log")
        else:
            self._failures.pop(name, None)
        finally:
            self._loading.discard(model.digest)

    def _fail(self, name: str, reason: str) -> None:
        if self._failures.get(name) != reason:
            log.error("OLLAYA_PRELOAD: %s", reason)
        self._failures[name] = reason
