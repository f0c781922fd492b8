"""Whether an engine can use a GPU."""

from importlib.util import find_spec

from ollaya.backends import cuda
from ollaya.core.hardware import Backend, Device, EngineKind


def why_unusable(device: Device, engine: EngineKind) -> str | None:
    reason = _onnx(device) if engine is EngineKind.ONNX else _llama(device)
    if not reason and device.backend is Backend.CUDA and device.index >= cuda.device_count():
        return f"the CUDA driver finds {cuda.device_count()} GPUs"
    return reason


def _onnx(device: Device) -> str | None:
    import onnxruntime

    if device.backend is Backend.METAL:
        return "ONNX models do not run on Metal"
    if "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
        return "the installed onnxruntime has no CUDA provider (onnxruntime-gpu has)"
    return None


def _llama(device: Device) -> str | None:
    if not find_spec("llama_cpp"):
        return "llama-cpp-python is not installed"
    from ollaya.backends.llama.library import gpu_backend

    wanted = device.backend
    return None if gpu_backend() == wanted else f"llama-cpp-python has no {wanted} device"
