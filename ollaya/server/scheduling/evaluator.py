"""What evaluates a model's jobs for the server: a runner, another server, or the test double."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import trio

from ollaya.models.stored import StoredModel
from ollaya.remote.asking import RemoteServer
from ollaya.runner.messages import decode_jobs
from ollaya.server.scheduling.scheduler import Scheduler, Served
from ollaya.settings import Settings
from ollaya.util.errors import QueueFull
from ollaya.util.jsontext import JsonObject


class Evaluator(Protocol):
    """Evaluates, loads and unloads the models of one kind."""

    def note_request(self, body: JsonObject) -> None:
        """Be told of a valid request, before its jobs are queued."""

    async def evaluate(self, model: StoredModel, jobs: bytes, keep_alive: float | None) -> Served:
        """Return the results of an encoded `Evaluate`."""

    async def load(self, model: StoredModel, keep_alive: float | None) -> float:
        """Load the model, and return how many seconds were spent waiting for that."""

    async def unload(self, model: StoredModel) -> None: ...


class RunnerEvaluator:
    """Evaluates in the scheduler's child processes."""

    def __init__(self, scheduler: Scheduler, before_loading: Callable[[], Awaitable[None]]) -> None:
        self._scheduler = scheduler
        self._before_loading = before_loading

    def note_request(self, body: JsonObject) -> None:
        """Keep nothing, as a real model's requests are private."""

    async def evaluate(self, model: StoredModel, jobs: bytes, keep_alive: float | None) -> Served:
        if not self._scheduler.is_loaded(model.digest):
            await self._before_loading()
        return await self._scheduler.run(model, jobs, keep_alive)

    async def load(self, model: StoredModel, keep_alive: float | None) -> float:
        return (await self._scheduler.run(model, None, keep_alive)).load_seconds

    async def unload(self, model: StoredModel) -> None:
        await self._scheduler.unload(model.digest)


class RemoteEvaluator:
    """Evaluates on the server of `OLLAYA_REMOTE_URL`, where nothing is ours to load or unload."""

    def __init__(self, settings: Settings) -> None:
        self._server = RemoteServer(settings)
        # Its own threads, so that a server which hangs holds up no other work.
        self._threads = trio.CapacityLimiter(settings.max_queue)

    def note_request(self, body: JsonObject) -> None:
        """Keep nothing, as a real model's requests are private."""

    async def evaluate(self, model: StoredModel, jobs: bytes, keep_alive: float | None) -> Served:
        if not self._threads.available_tokens:
            raise QueueFull("OLLAYA_MAX_QUEUE requests wait for the remote server; try again")

        def ask() -> Served:
            assert model.remote_name
            check = trio.from_thread.check_cancelled
            return Served(
                self._server.evaluate_many(model.remote_name, decode_jobs(jobs, model), check)
            )

        return await trio.to_thread.run_sync(ask, abandon_on_cancel=True, limiter=self._threads)

    async def load(self, model: StoredModel, keep_alive: float | None) -> float:
        return 0.0

    async def unload(self, model: StoredModel) -> None:
        return None
