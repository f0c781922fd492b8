"""Where a model runs, at which precision, and how much memory that takes. Imports no engine."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from ollaya.backends.llama.header import cache_bytes
from ollaya.core.hardware import CPU, Backend, Device, Precision
from ollaya.core.modes import Overflow
from ollaya.layouts.encoders.entailment.pairs import NliPairs
from ollaya.layouts.encoders.entailment.weighing import Entailment
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import Model
from ollaya.networks.tensors import ITEM_BYTES, BadCheckpoint, index_tensors
from ollaya.store.manifest import Kind, Layer
from ollaya.util.errors import ModelLoadFailed
from ollaya.util.limits import MIB

# Python, the engine, and the activations of one chunk of rows.
_WORKING_BYTES = 150 * MIB
# Beyond that, for each attention score of a full-length row: two float32 tensors at a time.
_BYTES_PER_SCORE = 8
# Parsed, a BPE tokenizer.json takes about this many times its size.
_TOKENIZER_GROWTH = 7
# What a second row of full length adds, when two run side by side.
_SECOND_ROW_BYTES = 110_000_000


def onnx_gpu(setting: Device) -> Device | None:
    """The GPU to try for ONNX models, if the installed runtime was built for one."""
    spec = find_spec("onnxruntime")
    capi = Path(spec.origin).with_name("capi") if spec and spec.origin else None
    wants_cuda = setting.backend in (Backend.AUTO, Backend.CUDA)
    if wants_cuda and capi and any(capi.glob("*providers_cuda*")):
        return Device(Backend.CUDA, setting.index)
    return None


def preferred_onnx_device(model: Model, setting: Device) -> Device:
    # CUDA has no kernel for our int8 products, and copying each one back is slower than the CPU.
    if model.pinned_precision is Precision.INT8:
        return CPU
    return setting if setting.backend is Backend.CUDA else onnx_gpu(setting) or CPU


def precision(store: ModelStore, model: Model, *, on_gpu: bool) -> Precision:
    if model.pinned_precision:
        return model.pinned_precision
    preferred = [Precision.FP16, Precision.FP32] if on_gpu else [Precision.FP32, Precision.FP16]
    if model.is_built_here:
        return preferred[0]
    here = (p for p in preferred if (graph := model.graph(p)) and store.has_blob(graph))
    return next(here, Precision.FP32)


def has_many_rows(model: Model, network: Network) -> bool:
    """Whether nearly every request brings several short rows, which may then run side by side."""
    in_parts = model.overflow in (Overflow.WINDOWS, Overflow.SELECT)
    is_judge = isinstance(network.layout, NliPairs | Entailment)
    return is_judge and in_parts and model.pinned_precision is Precision.INT8


def expected_memory(store: ModelStore, model: Model) -> int:
    """What loading on the CPU will take, judged from the files."""
    own = sum(_network_bytes(store, model, network) for network in model.networks.values())
    for layer in model.manifest.all(Kind.GGUF)[:1]:
        own += cache_bytes(store.blob_path(layer), model.context_length)
    return own + _TOKENIZER_GROWTH * _size(model.manifest.all(Kind.TOKENIZER)) + _WORKING_BYTES


def _network_bytes(store: ModelStore, model: Model, network: Network) -> int:
    arch, others = network.architecture, (Kind.GGUF, Kind.PROJECTOR, Kind.GRAPH)
    weights = _size(network.weights) + sum(_size(model.manifest.all(kind)) for kind in others)
    # Weights that cannot be read are the load's to report.
    with suppress(OSError, BadCheckpoint):
        files = [store.blob_path(layer) for layer in network.weights]
        tensors = index_tensors(files, arch.tensors if arch else None)
        if arch:
            tensors.pop(arch.backbone.embedding, None)
        if arch and any(
            other is not network and other.weights == network.weights
            for other in model.networks.values()
        ):
            tensors = {k: t for k, t in tensors.items() if k.startswith(arch.backbone.prefix)}
        if tensors and model.decision.get("weights_in_memory") != "bf16":
            # The runtime widens a published graph's weights. Ours stay as narrow as they came.
            most = (model.pinned_precision or Precision.FP32).bytes_per_weight
            weights = sum(
                t.count * (min(most, ITEM_BYTES.get(t.dtype, 4)) if arch else 4)
                for t in tensors.values()
            )
    if arch:
        scores = arch.backbone.num_attention_heads * network.layout.context_length**2
        weights += arch.backbone.derived_bytes + _BYTES_PER_SCORE * scores
        weights += _SECOND_ROW_BYTES * has_many_rows(model, network)
    return weights


def _size(layers: Iterable[Layer]) -> int:
    return sum(layer.size for layer in layers)


def out_of_memory(model: Model, needed: int, available: int) -> ModelLoadFailed:
    smaller = (
        "its -int8 form"
        if model.is_built_here and model.pinned_precision is not Precision.INT8
        else "a smaller model"
    )
    return ModelLoadFailed(
        f"{model.name} needs about {needed / 1e6:,.0f} MB of memory and {available / 1e6:,.0f} MB "
        f"is available; free some, or use {smaller}"
    )
