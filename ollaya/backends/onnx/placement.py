"""Where an ONNX model runs, and at which precision. Imports no native library."""

from importlib.util import find_spec
from pathlib import Path

from ollaya.core.hardware import CPU, Device, DeviceKind, Precision
from ollaya.core.modes import Overflow
from ollaya.layouts.decoders.decider_vision import DeciderVision
from ollaya.layouts.encoders.entailment.weighing import Entailment
from ollaya.layouts.retired.nli_pairs import NliPairs
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel


def installed_gpu(setting: Device) -> Device | None:
    """Return the GPU to try for ONNX models, if the installed runtime was built for one."""
    spec = find_spec("onnxruntime")
    capi = Path(spec.origin).with_name("capi") if spec and spec.origin else None
    wants_cuda = setting.kind in (DeviceKind.AUTO, DeviceKind.CUDA)
    if wants_cuda and capi and any(capi.glob("*providers_cuda*")):
        return Device(DeviceKind.CUDA, setting.index)
    return None


def preferred_device(model: StoredModel, setting: Device) -> Device:
    # CUDA has no kernel for our int8 products, and copying each one back is slower than the CPU.
    if model.pinned_precision is Precision.INT8:
        return CPU
    return setting if setting.kind is DeviceKind.CUDA else installed_gpu(setting) or CPU


def precision(store: ModelStore, model: StoredModel, *, on_gpu: bool) -> Precision:
    if model.pinned_precision:
        return model.pinned_precision
    preferred = [Precision.FP16, Precision.FP32] if on_gpu else [Precision.FP32, Precision.FP16]
    if model.is_built_here:
        return preferred[0]
    here = (p for p in preferred if (graph := model.graph(p)) and store.has_blob(graph))
    return next(here, Precision.FP32)


def has_many_rows(model: StoredModel, network: Network) -> bool:
    """Whether nearly every request brings several short rows, which may then run side by side."""
    in_parts = model.overflow in (Overflow.WINDOWS, Overflow.SELECT)
    is_judge = isinstance(network.layout, NliPairs | Entailment)
    return is_judge and in_parts and model.pinned_precision is Precision.INT8


def keeps_published_weights_narrow(model: StoredModel) -> bool:
    """Whether its 16-bit weights stay so in memory, which changes no answer."""
    # decider's vision model asks for float32, which takes 9 GB.
    is_too_large = isinstance(model.known_layout, DeciderVision)
    return is_too_large or model.decision.get("weights_in_memory") == "bf16"
