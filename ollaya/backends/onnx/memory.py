"""How much memory an ONNX model takes on the CPU, judged from its files."""

from contextlib import suppress

from ollaya.backends.memory import WORKING_BYTES, tokenizer_bytes, total_size
from ollaya.backends.onnx.placement import has_many_rows, keeps_published_weights_narrow
from ollaya.core.hardware import Precision
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.models.stored import StoredModel
from ollaya.networks.tensors import ITEM_BYTES, BadCheckpoint, index_tensors
from ollaya.store.manifest import Kind

# Beyond that, for each attention score of a full-length row: two float32 tensors at a time.
_BYTES_PER_SCORE = 8
# What a second row of full length adds, when two run side by side.
_SECOND_ROW_BYTES = 110_000_000


def expected_memory(store: ModelStore, model: StoredModel) -> int:
    """Return what loading on the CPU will take, judged from the files."""
    own = sum(_network_bytes(store, model, network) for network in model.networks.values())
    return own + tokenizer_bytes(model) + WORKING_BYTES


def _network_bytes(store: ModelStore, model: StoredModel, network: Network) -> int:
    arch = network.architecture
    weights = total_size([*network.weights, *model.manifest.all(Kind.GRAPH)])
    # Weights that cannot be read are the load's to report.
    with suppress(OSError, BadCheckpoint):
        files = [store.blob_path(layer) for layer in network.weights]
        tensors = index_tensors(files, arch.tensors if arch else None)
        if arch:
            tensors.pop(arch.backbone.embedding, None)
        is_shared = any(
            other is not network and other.weights == network.weights
            for other in model.networks.values()
        )
        if arch and (is_shared or arch.backbone.shares_checkpoint):
            tensors = {k: t for k, t in tensors.items() if k.startswith(arch.backbone.prefix)}
        if tensors and (arch or not keeps_published_weights_narrow(model)):
            # The runtime widens a published graph's weights. Ours stay as narrow as they came.
            most = (model.pinned_precision or Precision.FP32).bytes_per_weight
            weights = sum(
                t.count * (min(most, ITEM_BYTES.get(t.dtype, 4)) if arch else 4)
                for t in tensors.values()
            )
    return weights + working_bytes(model, network)


def working_bytes(model: StoredModel, network: Network) -> int:
    """Return what a network needs beside its checkpoint's weights, judged from its architecture."""
    if not (arch := network.architecture):
        return 0
    scores = arch.backbone.most_scores(network.layout.context_length)
    second_row = _SECOND_ROW_BYTES if has_many_rows(model, network) else 0
    return arch.backbone.derived_bytes + _BYTES_PER_SCORE * scores + second_row
