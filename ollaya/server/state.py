"""What the routes share for as long as the server runs."""

import logging
from functools import partial

import trio

from ollaya.errors import OllayaError
from ollaya.runner.workshop import ProcessWorkshop
from ollaya.server.metrics import Metrics
from ollaya.server.operations import Operations
from ollaya.server.runner_process import open_runner
from ollaya.server.scheduler import Scheduler
from ollaya.server.scripted import FAMILY, Script, StoreWithScripted
from ollaya.settings import Settings
from ollaya.store import resolve
from ollaya.store.model import Model
from ollaya.store.presets import Presets
from ollaya.store.store import Store

log = logging.getLogger("ollaya")


class ServerState:
    def __init__(
        self, settings: Settings, nursery: trio.Nursery, script: Script | None = None
    ) -> None:
        self.settings, self.script, self._nursery = settings, script, nursery
        self.store = StoreWithScripted(settings) if script else Store(settings)
        self.presets = Presets(self.store)
        self.workshop = ProcessWorkshop(self.store)
        self.metrics = Metrics()
        self.operations = Operations(nursery)
        self.scheduler = Scheduler(
            settings,
            nursery,
            partial(open_runner, self.store),
            self.workshop.memory_needed,
            self._loaded,
        )
        # Why each of OLLAYA_PRELOAD's models is not loaded yet.
        self.unready = dict.fromkeys(settings.preload, "loading")
        self._preload_the_rest()

    def script_of(self, model: Model) -> Script | None:
        return self.script if model.config.family == FAMILY else None

    async def store_changed(self) -> None:
        """Unload what its name no longer stands for, and preload what may just have arrived."""
        for digest, resident in list(self.scheduler.residents.items()):
            try:
                is_current = self.store.model(resident.model.name).digest == digest
            except OllayaError:
                is_current = False
            if not is_current:
                await self.scheduler.unload(digest)
        self._preload_the_rest()

    def _preload_the_rest(self) -> None:
        for name in self.unready:
            self._nursery.start_soon(self._preload, name)

    async def _preload(self, name: str) -> None:
        try:
            for model in resolve.answering_models(self.store, resolve.find(self.store, name)):
                if not self.script_of(model):
                    self.scheduler.pinned.add(model.digest)
                    await self.scheduler.run(model, None, None)
        except OllayaError as error:
            log.error("OLLAYA_PRELOAD: %s", error)
            self.unready[name] = str(error)
        else:
            self.unready.pop(name, None)

    def _loaded(self, model: Model, seconds: float) -> None:
        log.info("loaded %s in %.2f s", model.name, seconds)
        self.metrics.loads.observe(str(model.name), seconds)
