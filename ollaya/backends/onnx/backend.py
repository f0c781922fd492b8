"""ONNX Runtime as a `Backend`."""

from typing import ClassVar

from ollaya.backends import cuda
from ollaya.backends.backend import GraphFolder
from ollaya.backends.engine import Engine
from ollaya.backends.onnx import placement
from ollaya.backends.onnx.memory import expected_memory
from ollaya.core.hardware import Device, DeviceKind
from ollaya.core.names import ModelName
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel
from ollaya.util.errors import UnsupportedModel


class OnnxBackend:
    """Runs ONNX models, on the CPU or with CUDA."""

    name: ClassVar[str] = "onnx"
    model_format: ClassVar[str] = "onnx"

    def __init__(self, store: ModelStore) -> None:
        self._store = store

    @staticmethod
    def runs(model: StoredModel) -> bool:
        return True

    @staticmethod
    def require_installed(name: ModelName) -> None:
        """Do nothing, as it is part of the base install."""

    @staticmethod
    def why_unusable(device: Device) -> str | None:
        import onnxruntime

        if device.kind is DeviceKind.METAL:
            return "ONNX models do not run on Metal"
        if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            return "the installed onnxruntime has no CUDA provider (onnxruntime-gpu has)"
        return cuda.why_absent(device)

    def check(self, model: StoredModel) -> None:
        networks = model.networks.values()
        pinned = model.parameters.precision
        if any(network.layout.reads_text and not network.tokenizers for network in networks):
            lacking = "tokenizer"
        elif not model.precisions or (len(networks) > 1 and not model.is_built_here):
            lacking = f"graph, and {max(network.why_not_built for network in networks)}"
        elif pinned and pinned not in model.precisions:
            lacking = f"{pinned} graph"
        else:
            return
        raise UnsupportedModel(f"{model.name} cannot run: it has no {lacking}")

    def device_to_try(self, model: StoredModel) -> Device:
        return placement.preferred_device(model, self._store.settings.device)

    def memory(self, model: StoredModel, device: Device) -> int:
        # A GPU's own memory is the runtime's to judge.
        return 0 if device.is_gpu else expected_memory(self._store, model)

    def quantisation(self, model: StoredModel, device: Device) -> str:
        return placement.precision(self._store, model, on_gpu=device.is_gpu).label

    def open(
        self, model: StoredModel, network: Network, device: Device, graph_folder: GraphFolder
    ) -> Engine:
        from ollaya.backends.onnx.opening import open_engine

        cuda.require(device)
        precision = placement.precision(self._store, model, on_gpu=device.is_gpu)
        built = graph_folder(network, precision) if network.architecture else None
        return open_engine(self._store, model, network, built, device, precision)
