"""Runs prompts on llama.cpp, computing the state's prefix once for all questions."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import llama_cpp

from ollaya.backends.engine import Check, Engine
from ollaya.backends.llama import library
from ollaya.backends.llama.vision import Projector
from ollaya.backends.llama.vocabulary import Vocabulary
from ollaya.core.hardware import Device
from ollaya.layouts.decoders.prompted import LlamaSettings, Prompted
from ollaya.layouts.passes import Images, Outputs, PromptRow, Row, RowOutput
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import Model
from ollaya.store.manifest import Kind
from ollaya.store.store import damaged
from ollaya.util.errors import InferenceFailed, InvalidRequest, Issue, ModelLoadFailed

_BATCH, _MICRO_BATCH = 2048, 512


def open_engine(store: ModelStore, model: Model, device: Device) -> Engine:
    layout, threads = model.layout, store.settings.threads
    assert isinstance(layout, Prompted)
    try:
        path = store.blob_path(model.manifest.all(Kind.GGUF)[0])
        weights = library.load_model(path, device.index if device.is_gpu else None)
        with ExitStack() as on_failure:
            engine = LlamaEngine(weights, layout.llama, threads, on_gpu=device.is_gpu)
            on_failure.callback(engine.close)
            if not layout.matches(engine.tokenizer):
                raise damaged(model.name, "its decision layer was made for another GGUF")
            if layer := model.manifest.first(Kind.PROJECTOR):
                tiles = model.parameters.tiling != "off"
                path = store.blob_path(layer)
                engine.projector = Projector(path, weights, threads, device.is_gpu, tiles)
            on_failure.pop_all()
        return engine
    except library.LoadError as error:
        raise ModelLoadFailed(
            f"llama.cpp cannot load {model.name}: {error}; run `ollaya verify`"
        ) from None


class LlamaEngine:
    def __init__(self, model: Any, settings: LlamaSettings, threads: int, *, on_gpu: bool) -> None:
        """It owns `model` from here on, even if it fails."""
        self._model, self._settings = model, settings
        self._context: Any = None
        self.projector: Projector | None = None
        # The tokens that the cache holds after any images. None: it holds nothing usable.
        self._cached: list[int] | None = None
        self._batch = llama_cpp.llama_batch_init(_MICRO_BATCH, 0, 1)
        try:
            self.tokenizer = Vocabulary(model)
            self._context = self._new_context(threads, on_gpu)
        except BaseException:
            self.close()
            raise
        self._memory = llama_cpp.llama_get_memory(self._context)

    def run(self, rows: Sequence[Row], images: Images, check: Check) -> Outputs:
        if not images.encoded:
            return Outputs({row: self._read(row, 0, check) for row in rows})
        assert self.projector
        with self.projector.tokenize(
            images, bool(self.tokenizer.start), _MICRO_BATCH, check
        ) as prompt:
            if prompt.positions + max(len(row.ids) for row in rows) >= self._settings.n_ctx:
                message = (
                    f"the images take {prompt.positions:,} tokens and the text no longer fits; "
                    "send fewer or smaller ones"
                )
                raise InvalidRequest.of(Issue((), message))
            try:
                by_row = {}
                for index, row in enumerate(rows):
                    if index == 0 or self._settings.plan == "cold":
                        self._clear()
                        decode = partial(self._decode, check=check, wants_logits=False)
                        prompt.evaluate(self._context, _BATCH, decode, check)
                    by_row[row] = self._read(row, prompt.positions, check)
                return Outputs(by_row, prompt.positions)
            finally:
                self._clear()

    def close(self) -> None:
        if self.projector:
            self.projector.close()
        if self._context:
            llama_cpp.llama_free(self._context)
        llama_cpp.llama_batch_free(self._batch)
        llama_cpp.llama_model_free(self._model)

    def _new_context(self, threads: int, on_gpu: bool) -> Any:
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx, parameters.swa_full = self._settings.n_ctx, self._settings.swa_full
        parameters.n_batch, parameters.n_ubatch = _BATCH, _MICRO_BATCH
        parameters.n_seq_max, parameters.kv_unified = 1, False
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.op_offload = on_gpu
        return library.opened(llama_cpp.llama_init_from_model, self._model, parameters)

    def _read(self, row: Row, start: int, check: Check) -> RowOutput:
        """`start` positions hold images. The split is the row's own, whatever else is cached."""
        assert isinstance(row, PromptRow)
        shared = row.ids[: row.shared] if self._settings.plan == "prefix" else []
        is_cached, self._cached = self._cached == shared and bool(shared), None
        if not (
            is_cached and llama_cpp.llama_memory_seq_rm(self._memory, 0, start + len(shared), -1)
        ):
            if not start:
                self._clear()
            elif self._settings.plan == "prefix":
                llama_cpp.llama_memory_seq_rm(self._memory, 0, start, -1)
            self._decode(shared, start, check, wants_logits=False)
        self._decode(row.ids[len(shared) :], start + len(shared), check, wants_logits=True)
        self._cached = shared
        logits = llama_cpp.llama_get_logits_ith(self._context, -1)
        return [[logits[label] for label in row.labels]]

    def _decode(self, ids: list[int], position: int, check: Check, *, wants_logits: bool) -> None:
        """A micro-batch at a time, which is how llama.cpp would cut it, so that work can stop."""
        batch = self._batch
        for first in range(0, len(ids), _MICRO_BATCH):
            check()
            piece = ids[first : first + _MICRO_BATCH]
            batch.n_tokens = len(piece)
            for slot, token in enumerate(piece):
                batch.token[slot], batch.pos[slot] = token, position + first + slot
                batch.n_seq_id[slot], batch.seq_id[slot][0] = 1, 0
                batch.logits[slot] = wants_logits and first + slot == len(ids) - 1
            if status := llama_cpp.llama_decode(self._context, batch):
                raise InferenceFailed(f"llama.cpp failed to decode, with status {status}")

    def _clear(self) -> None:
        self._cached = None
        llama_cpp.llama_memory_clear(self._memory, False)
