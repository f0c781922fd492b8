"""What a model needs before it can load: a usable device, memory, and its graphs."""

from functools import cache
from pathlib import Path

from ollaya.backends.memory import WORKING_BYTES, tokenizer_bytes, total_size
from ollaya.backends.onnx import graph_cache, placement
from ollaya.backends.onnx.memory import working_bytes
from ollaya.backends.registry import BACKENDS, backend_for
from ollaya.core.hardware import CPU, Device, Precision
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel
from ollaya.runner.messages import Build, Built, Described, DescribeGguf, ModelRef, Probe, Probed
from ollaya.runner.one_shot import run_one_shot
from ollaya.store.manifest import Kind
from ollaya.store.progress import Progress
from ollaya.util.errors import InvalidInput, ModelLoadFailed
from ollaya.util.jsontext import JsonObject

_LARGEST_VOCABULARY = 262_144


def expected_device(store: ModelStore, model: StoredModel) -> Device:
    """Return the device that the model will load on, as far as that is known beforehand."""
    backend = backend_for(store, model)
    device = backend.device_to_try(model)
    return device if device.is_gpu and not _why_unusable(device, backend.name) else CPU


def graph_precision(store: ModelStore, model: StoredModel) -> Precision:
    return placement.precision(store, model, on_gpu=expected_device(store, model).is_gpu)


def require_device(device: Device) -> None:
    """Raise if a GPU was asked for by name, and no backend can use it."""
    if device.is_gpu and all(reasons := [_why_unusable(device, name) for name in BACKENDS]):
        raise InvalidInput(f"OLLAYA_DEVICE is {device}, but {', and '.join(map(str, reasons))}")


def memory_needed(store: ModelStore, model: StoredModel) -> int:
    return backend_for(store, model).memory(model, expected_device(store, model))


def least_memory(store: ModelStore, model: StoredModel) -> int:
    """Return at least how much memory the model will need, judged before its weights are here."""
    if model.router or expected_device(store, model).is_gpu:
        return 0
    weights = total_size(model.manifest.all(Kind.GGUF))
    if model.is_built_here:
        backbones = [n.architecture.backbone for n in model.networks.values() if n.architecture]
        # Token tables are not loaded.
        tables = _LARGEST_VOCABULARY * sum(backbone.hidden_size for backbone in backbones)
        loaded_share = max(0.0, 1 - tables / max(1, graph_cache.parameter_count(model)))
        weights = int(
            loaded_share * graph_cache.expected_bytes(model, graph_precision(store, model))
        )
        weights += sum(working_bytes(model, network) for network in model.networks.values())
    return weights + tokenizer_bytes(model) + WORKING_BYTES


def graph_bytes(store: ModelStore, model: StoredModel) -> int:
    """Return at most how much `prepare` will write, judged before the weights are here."""
    if not model.is_built_here:
        return 0
    precision = graph_precision(store, model)
    if all(graph_cache.find(store, network, precision) for network in model.networks.values()):
        return 0
    return graph_cache.expected_bytes(model, precision)


def prepare(store: ModelStore, model: StoredModel, progress: Progress) -> None:
    """Build the graphs that its first load would otherwise wait for."""
    if not model.is_built_here:
        return
    for network in model.networks.values():
        precision = graph_precision(store, model)
        built_graph(store, model, network, precision, progress)


def built_graph(
    store: ModelStore,
    model: StoredModel,
    network: Network,
    precision: Precision,
    progress: Progress,
) -> Path:
    if not (folder := graph_cache.find(store, network, precision)):
        progress.status("building graph")
        order = Build(ModelRef.of(store, model), network.name, precision)
        folder = run_one_shot(order, Built, progress).folder
    return folder


def describe_gguf(path: Path, decider_config: JsonObject | None, progress: Progress) -> JsonObject:
    return run_one_shot(DescribeGguf(path, decider_config), Described, progress).facts


@cache
def _why_unusable(device: Device, backend: str) -> str | None:
    try:
        return run_one_shot(Probe(device, backend), Probed, Progress()).reason
    except ModelLoadFailed as error:
        return str(error)
