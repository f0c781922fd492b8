"""Where a model runs, at which precision, and how much memory that takes. Imports no engine."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ollaya.errors import ModelLoadFailed
from ollaya.limits import MIB
from ollaya.networks.tensors import ITEM_BYTES, BadCheckpoint, index_tensors
from ollaya.store.graphs import BYTES_PER_WEIGHT
from ollaya.store.manifest import Kind
from ollaya.store.model import Model
from ollaya.store.store import Store

# Python, the engine, and the activations of one chunk of rows.
_WORKING_BYTES = 150 * MIB
# Beyond that, for each attention score of a full-length row: two float32 tensors at a time.
_BYTES_PER_SCORE = 8
# Parsed, a BPE tokenizer.json takes about this many times its size.
_TOKENIZER_GROWTH = 7


class Placement(NamedTuple):
    device: str
    precision: str
    vram: int = 0


def onnx_gpu(setting: str) -> str | None:
    """The GPU to try for ONNX models, if the installed runtime was built for one."""
    spec = find_spec("onnxruntime")
    capi = Path(spec.origin).with_name("capi") if spec and spec.origin else None
    if setting in ("cpu", "metal") or not capi or not any(capi.glob("*providers_cuda*")):
        return None
    return cuda_name(setting)


def cuda_name(setting: str) -> str:
    return f"cuda:{int(setting.partition(':')[2] or 0)}"


def precision(store: Store, model: Model, *, on_gpu: bool) -> str:
    if model.pinned_precision:
        return model.pinned_precision
    preferred = ["fp16", "fp32"] if on_gpu else ["fp32", "fp16"]
    if model.architecture:
        return preferred[0]
    here = (p for p in preferred if (graph := model.graph(p)) and store.has_blob(graph))
    return next(here, "fp32")


def expected_memory(store: Store, model: Model) -> int:
    """What loading on the CPU will take, judged from the files."""

    def size(*kinds: Kind) -> int:
        return sum(layer.size for kind in kinds for layer in model.manifest.all(kind))

    weights = size(Kind.WEIGHTS, Kind.GGUF, Kind.PROJECTOR, Kind.GRAPH)
    arch = model.architecture
    # Weights that cannot be read are the load's to report.
    with suppress(OSError, BadCheckpoint):
        files = [store.blob_path(layer) for layer in model.manifest.all(Kind.WEIGHTS)]
        tensors = index_tensors(files, arch.tensors if arch else None)
        if arch:
            tensors.pop(arch.backbone.embedding, None)
        if tensors and model.decision.get("weights_in_memory") != "bf16":
            # The runtime widens a published graph's weights. Ours stay as narrow as they came.
            most = BYTES_PER_WEIGHT.get(model.pinned_precision or "fp32", 4)
            weights = sum(
                t.count * (min(most, ITEM_BYTES.get(t.dtype, 4)) if arch else 4)
                for t in tensors.values()
            )
    if arch:
        scores = arch.backbone.num_attention_heads * model.context_length**2
        weights += arch.backbone.derived_bytes + _BYTES_PER_SCORE * scores
    return weights + _TOKENIZER_GROWTH * size(Kind.TOKENIZER) + _WORKING_BYTES


def out_of_memory(model: Model, needed: int, available: int) -> ModelLoadFailed:
    smaller = (
        "its -int8 form"
        if model.architecture and model.pinned_precision != "int8"
        else "a smaller model"
    )
    return ModelLoadFailed(
        f"{model.name} needs about {needed / 1e6:,.0f} MB of memory and {available / 1e6:,.0f} MB "
        f"is available; free some, or use {smaller}"
    )
