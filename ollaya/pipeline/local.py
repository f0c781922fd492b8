"""A model, with any targets and fallbacks, loaded into this process."""

import ctypes
import os
import threading
import weakref
from collections.abc import Sequence
from functools import partial

from ollaya.backends.engine import CancelCheck
from ollaya.backends.loaded import LoadedModel
from ollaya.backends.memory import out_of_memory
from ollaya.core.jobs import Embedded, EmbedJob, Job, RawResult
from ollaya.core.names import ModelName
from ollaya.core.requests import DecideRequest, NamedModel
from ollaya.models import resolve
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.pipeline.advancing import advance
from ollaya.pipeline.plan import Decided, Plan, Planner, by_model
from ollaya.remote.asking import RemoteServer
from ollaya.runner import preparing
from ollaya.sources import library
from ollaya.sources.pull import pull
from ollaya.sources.upgrades import upgrade_library_models
from ollaya.store.progress import Progress
from ollaya.util import machine
from ollaya.util.errors import InvalidInput, ModelNotFound, OllayaError
from ollaya.util.validation import validate


def pull_into(store: ModelStore, name: str, progress: Progress) -> None:
    pull(store, store.settings.name(name), progress)


def find_or_pull(store: ModelStore, name: str, pulling: Progress | None) -> StoredModel:
    """Return the stored model. With `pulling`, first pull it and any missing part of it."""
    validate({"model": name}, NamedModel)
    upgrade_library_models(store)
    try:
        model = resolve.find(store, name)
    except ModelNotFound:
        if not pulling:
            raise
        if suggestion := library.near_match(name, map(str, store.names())):
            pulling.status(suggestion)
        pull_into(store, name, pulling)
        return resolve.find(store, name)
    while pulling and (missing := resolve.missing_parts(store, model)):
        pull(store, missing[0], pulling)
    resolve.all_answering_models(store, model)
    return model


class LocalModel:
    """A model, with any targets and fallbacks, that decides in this process. Threads take turns."""

    def __init__(
        self, store: ModelStore, model: str | StoredModel, pulling: Progress | None = None
    ) -> None:
        self.model = find_or_pull(store, model, pulling) if isinstance(model, str) else model
        self._store = store
        self._turn = threading.Lock()
        self._loaded: dict[str, LoadedModel] | None = {}
        # The digest that each name had when it last answered.
        self._digests: dict[ModelName, str] = {}
        self._remote = RemoteServer(store.settings)
        _LIVING.add(self)
        # A router's target is loaded when it is first chosen: many programs only ever meet one.
        if not (self.model.router or self.model.remote_name):
            self._load(self.model)

    def planner(self, request: DecideRequest) -> Planner:
        return Planner(self._store, request, self.model)

    def decide(self, request: DecideRequest, check: CancelCheck = lambda: None) -> Decided:
        assert request.state is not None
        (result,) = self.carry_out([self.planner(request).plan(request.state)], check)
        if isinstance(result, OllayaError):
            raise result
        return result

    def carry_out(
        self, plans: Sequence[Plan | OllayaError], check: CancelCheck = lambda: None
    ) -> list[Decided | OllayaError]:
        """Return each plan's decision, or its own error. All end a step before the next starts."""
        latest: dict[int, Plan | Decided | OllayaError] = dict(enumerate(plans))
        while groups := by_model(latest):
            for group in groups:
                model = next(iter(group.values())).model
                results = self._evaluate(model, [plan.job for plan in group.values()], check)
                for (index, plan), result in zip(group.items(), results, strict=True):
                    latest[index] = advance(plan, result)
        return [each for each in latest.values() if not isinstance(each, Plan)]

    def evaluate_many(self, jobs: Sequence[Job]) -> list[RawResult | OllayaError]:
        """Return each job's raw result or error, from a model that is not a router."""
        with self._turn:
            return self._load(self.model).evaluate_many(jobs)

    def embed_many(self, jobs: Sequence[EmbedJob]) -> list[Embedded | OllayaError]:
        """Return each job's vector, from a model that is an encoder."""
        with self._turn:
            return self._load(self.model).embed_many(jobs)

    def judge_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float | OllayaError]:
        """Return how far each premise entails its hypothesis, from a model that has a judge."""
        with self._turn:
            return self._load(self.model).judge_pairs(pairs)

    def close(self) -> None:
        with self._turn:
            while self._loaded:
                self._loaded.popitem()[1].close()
            self._loaded = None
        machine.return_freed_memory()

    def forget_after_fork(self) -> None:
        """Drop the engines in a forked child, which has none of their threads."""
        self._turn = threading.Lock()
        if self._loaded:
            # Freeing an engine waits for its threads, so these are never freed, even at exit.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._loaded))
            self._loaded = {}

    def _evaluate(
        self, model: StoredModel, jobs: Sequence[Job], check: CancelCheck
    ) -> list[RawResult | OllayaError]:
        if model.remote_name:
            return self._remote.evaluate_many(model.remote_name, jobs, check)
        with self._turn:
            return self._load(model).evaluate_many(jobs, check)

    def _load(self, model: StoredModel) -> LoadedModel:
        if self._loaded is None:
            raise InvalidInput(f"{self.model.name} is closed; load it again")
        self._digests[model.name] = model.digest
        for replaced in self._loaded.keys() - self._digests.values():
            self._loaded.pop(replaced).close()
        if model.digest in self._loaded:
            # The one that was used longest ago comes first.
            self._loaded[model.digest] = self._loaded.pop(model.digest)
        else:
            self._make_room(model, self._loaded)
            graph_folder = partial(preparing.built_graph, self._store, model, progress=Progress())
            self._loaded[model.digest] = LoadedModel(self._store, model, graph_folder)
        return self._loaded[model.digest]

    def _make_room(self, model: StoredModel, loaded: dict[str, LoadedModel]) -> None:
        needed = preparing.memory_needed(self._store, model)
        slots = self._store.settings.max_loaded_models
        while loaded and (len(loaded) >= slots or needed > machine.available_memory()):
            loaded.pop(next(iter(loaded))).close()
            machine.return_freed_memory()
        if needed > (available := machine.available_memory()):
            raise out_of_memory(model, needed, available)


def _after_fork() -> None:
    for model in _LIVING:
        model.forget_after_fork()


_LIVING = weakref.WeakSet[LocalModel]()
os.register_at_fork(after_in_child=_after_fork)
