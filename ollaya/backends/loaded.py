"""A model in memory: its layout, and an engine for each of its networks."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

from attrs import evolve

from ollaya.backends import cuda
from ollaya.backends.backend import GraphFolder
from ollaya.backends.driver import OverBudget, TokenBudget, drive, embed, judge_pairs
from ollaya.backends.engine import CancelCheck, Engine
from ollaya.backends.registry import backend_for, check_runnable
from ollaya.core.hardware import AUTO, CPU, Device, Placement
from ollaya.core.jobs import Embedded, EmbedJob, Job, RawResult
from ollaya.core.questions import as_text
from ollaya.layouts.base import Encoder, Layout, PairJudge
from ollaya.layouts.state import too_many_tokens
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind
from ollaya.store.store import damaged
from ollaya.util import limits, machine
from ollaya.util.errors import InferenceFailed, ModelLoadFailed, OllayaError

log = logging.getLogger("ollaya")


# Past this many tokens, a request leaves enough freed memory behind to be worth returning.
_LARGE_REQUEST = 4096
# The rows of jobs that run side by side are all in memory, and hold about this many characters.
_GROUP_CHARACTERS = 8_000_000
# A larger job would take too long to run before its batch is counted.
_QUICK_CHARACTERS = 50_000

T = TypeVar("T")


class LoadedModel:
    """A model with an open engine for each network. With `auto`, it falls back to the CPU."""

    def __init__(self, store: ModelStore, model: StoredModel, graph_folder: GraphFolder) -> None:
        check_runnable(store, model)
        for layer in model.manifest.layers:
            is_large = layer.kind in (Kind.WEIGHTS, Kind.GGUF, Kind.PROJECTOR)
            if is_large and not store.has_blob(layer):
                raise damaged(model.name, f"blob {layer.hex[:12]} is missing or cut short")
        self._model = model
        self._graph_folder = graph_folder
        self._backend = backend_for(store, model)
        self._layout = _with_heads(store, model)
        self.engines: dict[str, Engine] = {}
        self._may_fall_back = store.settings.device == AUTO
        device = self._backend.device_to_try(model)
        try:
            self.placement = self._open(device)
        except ModelLoadFailed as error:
            if not (device.is_gpu and self._may_fall_back):
                raise
            self._move_to_cpu(error)
        machine.return_freed_memory()

    def close(self) -> None:
        while self.engines:
            self.engines.popitem()[1].close()
        for layout in self._layout.networks.values():
            layout.forget_states()

    def evaluate_many(
        self,
        jobs: Sequence[Job],
        check: CancelCheck = lambda: None,
        *,
        is_one_request: bool = False,
    ) -> list[RawResult | OllayaError]:
        """Return each job's result or its own error.

        With `is_one_request`, raise if they have more tokens together than a request may.
        """
        is_batch = is_one_request and len(jobs) > 1
        results = self._falling_back(lambda: self._evaluate(jobs, check, is_batch))
        tokens = sum(
            max(r.input_tokens, r.state_tokens) if isinstance(r, RawResult) else _LARGE_REQUEST
            for r in results
        )
        if tokens >= _LARGE_REQUEST or any(job.images for job in jobs):
            machine.return_freed_memory()
        return results

    def embed_many(
        self, jobs: Sequence[EmbedJob], check: CancelCheck = lambda: None
    ) -> list[Embedded | OllayaError]:
        encoder = self._layout
        assert isinstance(encoder, Encoder)
        return self._falling_back(lambda: embed(encoder, self.engines, jobs, check))

    def judge_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[float | OllayaError]:
        judge = self._layout
        assert isinstance(judge, PairJudge)
        return self._falling_back(lambda: judge_pairs(judge, self.engines, pairs, lambda: None))

    def _evaluate(
        self, jobs: Sequence[Job], check: CancelCheck, is_batch: bool
    ) -> list[RawResult | OllayaError]:
        budget = TokenBudget() if is_batch else None
        run = partial(drive, self._layout, self.engines, check=check)
        results: list[RawResult | OllayaError] = []
        try:
            # One job runs first, so that the others find what depends only on the questions cached.
            if is_batch and next(_sizes(jobs)) > _QUICK_CHARACTERS:
                run([evolve(jobs[0], state="", images=())], budget=TokenBudget())
            else:
                results = run(jobs[:1], budget=budget)
                jobs = jobs[1:]
            # A budget bounds the rows, so more jobs can be counted before any of them is computed.
            sizes = (10 * len(as_text(job.state)) for job in jobs) if budget else _sizes(jobs)
            for group in _groups(jobs, sizes):
                results += run(group, budget=budget)
        except OverBudget as over:
            raise too_many_tokens(
                "states", "with the questions, they make", over.args[0], limits.REQUEST_TOKENS
            ) from None
        return results

    def _falling_back(self, work: Callable[[], list[T | OllayaError]]) -> list[T | OllayaError]:
        """Return the work's results, from the CPU if the GPU fails. Many do only once they run."""
        results = work()
        failure = next((each for each in results if isinstance(each, InferenceFailed)), None)
        if failure and self.placement.device.is_gpu and self._may_fall_back:
            self.close()
            self._move_to_cpu(failure)
            return work()
        return results

    def _move_to_cpu(self, cause: OllayaError) -> None:
        log.warning("%s runs on the CPU: %s", self._model.name, cause)
        self.placement = self._open(CPU)

    def _open(self, device: Device) -> Placement:
        model = self._model
        vram_before = cuda.used_bytes(device)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for name, network in model.networks.items():
                self.engines[name] = self._backend.open(model, network, device, self._graph_folder)
            on_failure.pop_all()
        vram = max(0, cuda.used_bytes(device) - vram_before)
        return Placement(device, self._backend.quantisation(model, device), vram)


def _sizes(jobs: Sequence[Job]) -> Iterator[int]:
    """Yield about how many characters each job's rows may hold."""
    asked = None
    options = 0
    words = 0
    for job in jobs:
        if job.questions is not asked:
            asked = job.questions
            options = sum(len(q.options) for q in job.questions)
            words = sum(len(as_text(q.options)) + len(as_text(q.instructions)) for q in asked)
        yield words + (len(as_text(job.state)) + 50) * max(options, 10)


def _groups(jobs: Sequence[Job], sizes: Iterable[int]) -> Iterator[Sequence[Job]]:
    """Yield the jobs in groups of bounded size."""
    start = 0
    total = 0
    for index, size in enumerate(sizes):
        total += size
        if total >= _GROUP_CHARACTERS or index == len(jobs) - 1:
            yield jobs[start : index + 1]
            start = index + 1
            total = 0


def _with_heads(store: ModelStore, model: StoredModel) -> Layout:
    heads = model.manifest.first(Kind.HEADS)
    data = store.verified_path(model.name, heads).read_bytes() if heads else b""
    try:
        return model.layout.with_heads(data)
    except (ValueError, EOFError) as error:
        raise damaged(model.name, f"its heads cannot be read: {error}") from None
