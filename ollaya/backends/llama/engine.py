"""Runs prompts on llama.cpp, computing the state's prefix once for all questions."""

import ctypes
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import llama_cpp

from ollaya.backends.engine import CancelCheck, Engine
from ollaya.backends.llama import library
from ollaya.backends.llama.vision import Projector
from ollaya.backends.llama.vocabulary import Vocabulary
from ollaya.backends.tokenizers.from_file import FileTokenizer
from ollaya.core.hardware import Device
from ollaya.layouts.base import Tokenizer
from ollaya.layouts.decoders.prompted import GgufLayout, LlamaSettings
from ollaya.layouts.passes import Outputs, Pass, PromptRow, Row, RowOutput
from ollaya.models.model_store import ModelStore
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind
from ollaya.store.store import damaged
from ollaya.util.errors import (
    InferenceFailed,
    InvalidRequest,
    Issue,
    ModelLoadFailed,
    UnsupportedModel,
)

_BATCH = 2048
_MICRO_BATCH = 512


class _Saved(NamedTuple):
    """A point that the context can go back to."""

    position: int
    # A copy of the context's memory, where that cannot be rolled back.
    state: Any = None


def open_engine(store: ModelStore, model: StoredModel, device: Device) -> Engine:
    layout = model.layout
    threads = store.settings.threads
    assert isinstance(layout, GgufLayout)
    try:
        path = store.blob_path(model.manifest.all(Kind.GGUF)[0])
        weights = library.load_model(path, device.index if device.is_gpu else None)
        with ExitStack() as on_failure:
            engine = LlamaEngine(weights, layout.llama, threads, on_gpu=device.is_gpu)
            on_failure.callback(engine.close)
            if (declared := library.decision_metadata(weights).get("type")) != layout.decision_type:
                raise UnsupportedModel(
                    f"the GGUF of {model.name} declares the decision type {declared!r}, which is "
                    "not how this model would ask it; pull or create it again"
                )
            # llama.cpp's own tokenizer may split combining marks otherwise than the authors' does.
            if layer := model.manifest.first(Kind.TOKENIZER):
                engine.tokenizer = FileTokenizer(store.verified_path(model.name, layer))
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
    """One llama.cpp context, with its model and any projector."""

    def __init__(self, model: Any, settings: LlamaSettings, threads: int, *, on_gpu: bool) -> None:
        """Take ownership of `model`, which is freed even if this fails."""
        self._model = model
        self._settings = settings
        self._context: Any = None
        self.projector: Projector | None = None
        # The last prefix's ids, after any images, and where they end.
        self._last_prefix: tuple[list[int], _Saved] | None = None
        self._can_roll_back = settings.plan == "prefix" and not library.has_recurrent_state(model)
        self._micro_batch = settings.n_ctx if settings.plan == "whole" else _MICRO_BATCH
        self._batch = llama_cpp.llama_batch_init(self._micro_batch, 0, 1)
        try:
            self.tokenizer: Tokenizer = Vocabulary(model)
            self._context = self._new_context(threads, on_gpu)
        except BaseException:
            self.close()
            raise
        self._memory = llama_cpp.llama_get_memory(self._context)

    def run(self, passes: Sequence[Pass], check: CancelCheck) -> Outputs:
        prefix = passes[0].prefix
        if not prefix.images:
            return Outputs(self._read(passes, _Saved(0), check))
        assert self.projector
        adds_start = bool(self.tokenizer.start)
        with self.projector.tokenize(prefix, adds_start, _MICRO_BATCH, check) as prompt:
            longest = max(len(each.prefix.ids) + len(r.ids) for each in passes for r in each.rows)
            if prompt.positions + longest >= self._settings.n_ctx:
                message = (
                    f"the images take {prompt.positions:,} tokens and the text no longer fits; "
                    "send fewer or smaller ones"
                )
                raise InvalidRequest.of(Issue((), message))
            try:
                self._clear()
                decode = partial(self._decode, check=check, wants_logits=False)
                prompt.evaluate(self._context, _BATCH, decode, check)
                by_row = self._read(passes, self._save(prompt.positions), check)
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
        parameters.n_ctx = self._settings.n_ctx
        parameters.swa_full = self._settings.swa_full
        parameters.n_batch = max(_BATCH, self._micro_batch)
        parameters.n_ubatch = self._micro_batch
        parameters.n_seq_max = 1
        parameters.kv_unified = False
        # Otherwise a whole vocabulary of logits is reserved for each token of a batch.
        parameters.n_outputs_max = 1
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.op_offload = on_gpu
        return library.opened(llama_cpp.llama_init_from_model, self._model, parameters)

    def _read(
        self, passes: Sequence[Pass], start: _Saved, check: CancelCheck
    ) -> dict[Row, RowOutput]:
        """Return each row's label logits. The context holds any images, up to `start`."""
        by_row: dict[Row, RowOutput] = {}
        for asked in passes:
            after_prefix = self._compute_prefix(list(asked.prefix.ids), start, check)
            for row in asked.rows:
                assert isinstance(row, PromptRow)
                self._restore(after_prefix)
                self._decode(row.ids, after_prefix.position, check, wants_logits=True)
                logits = llama_cpp.llama_get_logits_ith(self._context, -1)
                by_row[row] = [[logits[label] for label in row.labels]]
        return by_row

    def _compute_prefix(self, ids: list[int], start: _Saved, check: CancelCheck) -> _Saved:
        if not self._last_prefix or self._last_prefix[0] != ids:
            self._last_prefix = None
            self._restore(start)
            self._decode(ids, start.position, check, wants_logits=False)
            self._last_prefix = ids, self._save(start.position + len(ids))
        return self._last_prefix[1]

    def _save(self, position: int) -> _Saved:
        if self._can_roll_back or not position:
            return _Saved(position)
        state = (ctypes.c_uint8 * llama_cpp.llama_state_seq_get_size(self._context, 0))()
        llama_cpp.llama_state_seq_get_data(self._context, state, len(state), 0)
        return _Saved(position, state)

    def _restore(self, saved: _Saved) -> None:
        if saved.position and saved.state is None:
            is_restored = llama_cpp.llama_memory_seq_rm(self._memory, 0, saved.position, -1)
        else:
            llama_cpp.llama_memory_clear(self._memory, False)
            is_restored = saved.state is None or llama_cpp.llama_state_seq_set_data(
                self._context, saved.state, len(saved.state), 0
            )
        if not is_restored:
            self._clear()
            raise InferenceFailed("llama.cpp could not go back to the end of the state")

    def _decode(
        self, ids: list[int], position: int, check: CancelCheck, *, wants_logits: bool
    ) -> None:
        """Decode the ids in llama.cpp's own micro-batches, so that work can stop between."""
        batch = self._batch
        for first in range(0, len(ids), self._micro_batch):
            check()
            piece = ids[first : first + self._micro_batch]
            batch.n_tokens = len(piece)
            for slot, token in enumerate(piece):
                batch.token[slot] = token
                batch.pos[slot] = position + first + slot
                batch.n_seq_id[slot] = 1
                batch.seq_id[slot][0] = 0
                batch.logits[slot] = wants_logits and first + slot == len(ids) - 1
            if status := llama_cpp.llama_decode(self._context, batch):
                raise InferenceFailed(f"llama.cpp failed to decode, with status {status}")

    def _clear(self) -> None:
        self._last_prefix = None
        llama_cpp.llama_memory_clear(self._memory, False)
