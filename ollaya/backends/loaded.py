"""A model in memory: its layout, and an engine for each of its networks."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain

from ollaya.backends import cuda
from ollaya.backends.backend import GraphFolder
from ollaya.backends.driver import drive, embed
from ollaya.backends.engine import CancelCheck, Engine
from ollaya.backends.registry import backend_for, check_runnable
from ollaya.core.hardware import AUTO, CPU, Device, Placement
from ollaya.core.jobs import Embedded, EmbedJob, Job, RawResult
from ollaya.core.questions import as_text
from ollaya.layouts.base import Encoder, Layout
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind
from ollaya.store.store import damaged
from ollaya.util import machine
from ollaya.util.errors import ModelLoadFailed, OllayaError

log = logging.getLogger("ollaya")


# Past this many tokens, a request leaves enough freed memory behind to be worth returning.
_LARGE_REQUEST = 4096
# The rows of jobs that run side by side are all in memory, and hold about this many characters.
_GROUP_CHARACTERS = 8_000_000


class LoadedModel:
    """A model with an open engine for each network. With `auto`, it falls back to the CPU."""

    def __init__(self, store: ModelStore, model: StoredModel, graph_folder: GraphFolder) -> None:
        check_runnable(store, model)
        for layer in model.manifest.layers:
            is_large = layer.kind in (Kind.WEIGHTS, Kind.GGUF, Kind.PROJECTOR)
            if is_large and not store.has_blob(layer):
                raise damaged(model.name, f"blob {layer.hex[:12]} is missing or cut short")
        self._model, self._graph_folder = model, graph_folder
        self._backend = backend_for(store, model)
        self._layout = _with_heads(store, model)
        self.engines: dict[str, Engine] = {}
        device = self._backend.device_to_try(model)
        try:
            self.placement = self._open(device)
        except ModelLoadFailed as error:
            if device == CPU or store.settings.device != AUTO:
                raise
            log.warning("%s runs on the CPU: %s", model.name, error)
            self.placement = self._open(CPU)
        machine.return_freed_memory()

    def close(self) -> None:
        while self.engines:
            self.engines.popitem()[1].close()

    def evaluate_many(
        self, jobs: Sequence[Job], check: CancelCheck = lambda: None
    ) -> list[RawResult | OllayaError]:
        groups = (drive(self._layout, self.engines, group, check) for group in _groups(jobs))
        results = list(chain.from_iterable(groups))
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
        assert isinstance(self._layout, Encoder)
        return embed(self._layout, self.engines, jobs, check)

    def _open(self, device: Device) -> Placement:
        model, vram_before = self._model, cuda.used_bytes(device)
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for name, network in model.networks.items():
                self.engines[name] = self._backend.open(model, network, device, self._graph_folder)
            on_failure.pop_all()
        vram = max(0, cuda.used_bytes(device) - vram_before)
        return Placement(device, self._backend.quantisation(model, device), vram)


def _groups(jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
    """Yield the jobs in groups of bounded size.

    The first runs alone, so that the others find the options' embeddings cached.
    """
    yield jobs[:1]
    start, size, asked, options, words = 1, 0, None, 0, 0
    for index, job in enumerate(jobs[1:], 1):
        if job.questions is not asked:
            asked, options = job.questions, sum(len(q.options) for q in job.questions)
            words = sum(len(as_text(q.options)) + len(as_text(q.instructions)) for q in asked)
        size += words + (len(as_text(job.state)) + 50) * max(options, 10)
        if size >= _GROUP_CHARACTERS or index == len(jobs) - 1:
            yield jobs[start : index + 1]
            start, size = index + 1, 0


def _with_heads(store: ModelStore, model: StoredModel) -> Layout:
    heads = model.manifest.first(Kind.HEADS)
    data = store.verified_path(model.name, heads).read_bytes() if heads else b""
    try:
        return model.layout.with_heads(data)
    except (ValueError, EOFError) as error:
        raise damaged(model.name, f"its heads cannot be read: {error}") from None
