"""What the routes share for as long as the server runs."""

import logging
from functools import partial

import trio

from ollaya.runner.workshop import ProcessWorkshop
from ollaya.server.metrics import Metrics
from ollaya.server.operations import Operations
from ollaya.server.preloads import Preloads
from ollaya.server.runner_process import open_runner
from ollaya.server.scheduler import Scheduler
from ollaya.server.scripted import FAMILY, Script, StoreWithScripted
from ollaya.settings import Settings
from ollaya.store.model import Model
from ollaya.store.presets import Presets
from ollaya.store.store import Store

log = logging.getLogger("ollaya")


class ServerState:
    def __init__(
        self, settings: Settings, nursery: trio.Nursery, script: Script | None = None
    ) -> None:
        self.settings, self.script = settings, script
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
        self.preloads = Preloads(self.store, self.scheduler, nursery)
        self.preloads.refresh()

    def script_of(self, model: Model) -> Script | None:
        return self.script if model.config.family == FAMILY else None

    async def store_changed(self) -> None:
        """Unload what no name stands for any more, and preload what has arrived."""
        if self.scheduler.residents:
            stored = await trio.to_thread.run_sync(self.store.models)
            for digest, resident in list(self.scheduler.residents.items()):
                twins = [model for model in stored if model.digest == digest]
                if not twins:
                    await self.scheduler.unload(digest)
                elif resident.model.name not in (twin.name for twin in twins):
                    resident.model = twins[0]
        self.preloads.refresh()

    def _loaded(self, model: Model, seconds: float) -> None:
        log.info("loaded %s in %.2f s", model.name, seconds)
        self.metrics.loads.observe(str(model.name), seconds)
