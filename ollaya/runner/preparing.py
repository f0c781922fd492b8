"""What a model needs before it can load: a usable device, memory, and its graphs."""

from functools import cache
from pathlib import Path

from ollaya.backends import devices
from ollaya.backends.onnx import graph_cache
from ollaya.core.hardware import Device, EngineKind, Precision
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import Model
from ollaya.runner.messages import Build, DescribeGguf, Probe, StoredModel
from ollaya.runner.one_shot import run_errand
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput, ModelLoadFailed
from ollaya.util.jsontext import JsonObject


def has_gpu(store: ModelStore) -> bool:
    device = devices.onnx_gpu(store.settings.device)
    return device is not None and _why_unusable(device, EngineKind.ONNX) is None


def require_device(device: Device) -> None:
    """A GPU that was asked for by name must be there, for at least one engine."""
    if device.is_gpu and all(reasons := [_why_unusable(device, engine) for engine in EngineKind]):
        raise InvalidInput(f"OLLAYA_DEVICE is {device}, but {', and '.join(map(str, reasons))}")


def memory_needed(store: ModelStore, model: Model) -> int:
    """On a GPU the weights are not in this machine's memory, and the engine judges the fit."""
    on_gpu = has_gpu(store) or store.settings.device.is_gpu
    on_gpu &= model.pinned_precision is not Precision.INT8
    return 0 if on_gpu else devices.expected_memory(store, model)


def graph_bytes(store: ModelStore, model: Model) -> int:
    """At most how much `prepare` will write, judged before the weights are here."""
    if not model.is_built_here:
        return 0
    precision = devices.precision(store, model, on_gpu=has_gpu(store))
    if all(graph_cache.find(store, network, precision) for network in model.networks.values()):
        return 0
    return graph_cache.expected_bytes(model, precision)


def prepare(store: ModelStore, model: Model, progress: Progress) -> None:
    """Build the graphs that its first load would otherwise wait for."""
    for network in model.networks.values() if model.is_built_here else ():
        precision = devices.precision(store, model, on_gpu=has_gpu(store))
        built_graph(store, model, network, precision, progress)


def built_graph(
    store: ModelStore, model: Model, network: Network, precision: Precision, progress: Progress
) -> Path:
    if not (folder := graph_cache.find(store, network, precision)):
        progress.status("building graph")
        order = Build(StoredModel.of(store, model), network.name, precision)
        folder = run_errand(order, progress).folder
        assert folder
    return folder


def describe_gguf(path: Path, progress: Progress) -> JsonObject:
    facts = run_errand(DescribeGguf(path), progress).facts
    assert facts
    return facts


@cache
def _why_unusable(device: Device, engine: EngineKind) -> str | None:
    try:
        return run_errand(Probe(device, engine), Progress()).reason
    except ModelLoadFailed as error:
        return str(error)
