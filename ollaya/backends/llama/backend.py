"""llama.cpp as a `Backend`."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from ollaya.backends import cuda
from ollaya.backends.backend import GraphFolder
from ollaya.backends.engine import Engine
from ollaya.backends.llama.header import cache_bytes
from ollaya.backends.memory import WORKING_BYTES, tokenizer_bytes, total_size
from ollaya.core.hardware import AUTO, CPU, Device, DeviceKind
from ollaya.core.names import ModelName
from ollaya.layouts.decoders.prompted import GgufLayout
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind
from ollaya.util.errors import ModelLoadFailed, UnsupportedModel

_REMEDY = "install Ollaya with its gguf extra: pip install '.[gguf]' in its source folder"


class LlamaBackend:
    """Runs GGUF models, if llama-cpp-python is installed."""

    name: ClassVar[str] = "llama"
    model_format: ClassVar[str] = "gguf"

    def __init__(self, store: ModelStore) -> None:
        self._store = store

    @staticmethod
    def runs(model: StoredModel) -> bool:
        return isinstance(model.known_layout, GgufLayout)

    @staticmethod
    def require_installed(name: ModelName) -> None:
        if not find_spec("llama_cpp"):
            raise UnsupportedModel(f"{name} is a GGUF model and needs llama.cpp; {_REMEDY}")

    @staticmethod
    def why_unusable(device: Device) -> str | None:
        if not find_spec("llama_cpp"):
            return "llama-cpp-python is not installed"
        from ollaya.backends.llama.library import gpu_kind

        if gpu_kind() != device.kind:
            return f"llama-cpp-python has no {device.kind} device"
        return cuda.why_absent(device)

    def check(self, model: StoredModel) -> None:
        self.require_installed(model.name)
        if not model.manifest.first(Kind.GGUF):
            raise UnsupportedModel(f"{model.name} cannot run: it has no GGUF file")

    def device_to_try(self, model: StoredModel) -> Device:
        setting = self._store.settings.device
        if setting == AUTO:
            return _installed_gpu() or CPU
        return setting

    def memory(self, model: StoredModel, device: Device) -> int:
        # A GPU's own memory is llama.cpp's to judge.
        if device.is_gpu:
            return 0
        ggufs = model.manifest.all(Kind.GGUF)
        projectors = model.manifest.all(Kind.PROJECTOR)
        layout = model.layout
        assert isinstance(layout, GgufLayout)
        cache = sum(cache_bytes(self._store.blob_path(g), layout.llama.n_ctx) for g in ggufs)
        return total_size([*ggufs, *projectors]) + cache + tokenizer_bytes(model) + WORKING_BYTES

    def quantisation(self, model: StoredModel, device: Device) -> str:
        return model.quantisation

    def open(
        self, model: StoredModel, network: Network, device: Device, graph_folder: GraphFolder
    ) -> Engine:
        from ollaya.backends.llama.engine import open_engine

        if device.is_gpu and (reason := self.why_unusable(device)):
            raise ModelLoadFailed(f"{model.name} cannot run on {device}: {reason}")
        return open_engine(self._store, model, device)


def _installed_gpu() -> Device | None:
    """Return the GPU that llama-cpp-python was built for, which has a library of its own."""
    spec = find_spec("llama_cpp")
    if not (spec and spec.origin):
        return None
    folder = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or Path(spec.origin).with_name("lib"))
    kinds = (
        kind for kind in (DeviceKind.CUDA, DeviceKind.METAL) if any(folder.glob(f"*ggml-{kind}*"))
    )
    return next(map(Device, kinds), None)
