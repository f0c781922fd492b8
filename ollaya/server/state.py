"""What the routes share for as long as the server runs."""

import logging
import time
from collections.abc import Collection
from functools import partial

import trio

from ollaya.models.model_store import ModelStore
from ollaya.models.presets import Presets
from ollaya.models.stored import StoredModel
from ollaya.runner import preparing
from ollaya.runner.process import open_runner
from ollaya.server.activity import Activity
from ollaya.server.downloads import Downloads
from ollaya.server.events import DecideEvent
from ollaya.server.http.budget import BodyBudget
from ollaya.server.keeper import Keeper
from ollaya.server.metrics import Metrics
from ollaya.server.operations import Operations
from ollaya.server.scheduling.evaluator import Evaluator, RemoteEvaluator, RunnerEvaluator
from ollaya.server.scheduling.preloads import Preloads
from ollaya.server.scheduling.scheduler import Scheduler
from ollaya.server.scripted.doubles import ScriptedModel, StoreWithScripted
from ollaya.server.scripted.script import Script
from ollaya.server.workers import Workers
from ollaya.settings import Settings
from ollaya.store.projects import Projects
from ollaya.util.errors import OllayaError

log = logging.getLogger("ollaya")


class ServerState:
    """The store, the scheduler and all else that outlives a request."""

    def __init__(
        self, settings: Settings, nursery: trio.Nursery, script: Script | None = None
    ) -> None:
        self.settings = settings
        self.script = script
        self.store = StoreWithScripted(settings, script) if script else ModelStore(settings)
        self.presets = Presets(self.store)
        self.projects = Projects(self.store)
        self.metrics = Metrics()
        self.activity = Activity(time.time())
        self.keeper = Keeper(self.store, nursery)
        self.workers = Workers(nursery)
        self.budget = BodyBudget()
        nursery.start_soon(self.budget.tidy_after_bursts)
        self.operations = Operations(nursery)
        self.downloads = Downloads(nursery)
        self.scheduler = Scheduler(
            settings,
            nursery,
            partial(open_runner, self.store),
            partial(preparing.memory_needed, self.store),
            self._loaded,
        )
        self._runners = RunnerEvaluator(self.scheduler, self.follow_store)
        self._remote = RemoteEvaluator(settings)
        self.preloads = Preloads(self.store, self.scheduler, nursery)
        self.preloads.follow_store()

    def record(self, event: DecideEvent) -> None:
        self.metrics.add(event)
        self.activity.add(event)

    def evaluator_for(self, model: StoredModel) -> Evaluator:
        if model.remote_name:
            return self._remote
        return self.script if self.script and isinstance(model, ScriptedModel) else self._runners

    async def follow_store(self, leave_unloaded: Collection[str] = ()) -> None:
        """Unload what no name stands for any more, and preload what has arrived.

        Other processes write to the store too, so this runs before each load and each report.
        """
        if stale := [
            slot for slot in self.scheduler.slots.values() if self._was_replaced(slot.model)
        ]:
            stored = {m.digest: m for m in await trio.to_thread.run_sync(self.store.models)}
            for slot in stale:
                if twin := stored.get(slot.model.digest):
                    slot.model = twin
                else:
                    await self.scheduler.unload(slot.model.digest)
        self.preloads.follow_store(leave_unloaded)

    def _was_replaced(self, model: StoredModel) -> bool:
        try:
            return self.store.model(model.name).digest != model.digest
        except OllayaError:
            return True

    def _loaded(self, model: StoredModel, seconds: float) -> None:
        log.info("loaded %s in %.2f s", model.name, seconds)
        self.metrics.loads.observe(str(model.name), seconds)
