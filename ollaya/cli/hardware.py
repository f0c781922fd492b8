"""What `ollaya bench` says of the machine that it runs on."""

from contextlib import suppress

from ollaya.backends.onnx.peak import matrix_peak
from ollaya.models.model_store import ModelStore
from ollaya.models.network import Network
from ollaya.networks.tensors import index_tensors
from ollaya.settings import Settings
from ollaya.util import machine
from ollaya.util.errors import OllayaError
from ollaya.util.jsontext import JsonObject

_PEAK_SECONDS = 0.5


def describe(model: str, tokens_a_second: float) -> JsonObject:
    """Return the CPU, its matrix peak, and the model's speed over that peak if it can be known.

    The speed counts the products that a plain run of the model's largest network would take for
    its tokens. So int8, and work that a graph saves, can take the ratio past 1.
    """
    store = ModelStore(Settings.from_environment())
    peak = matrix_peak(store.settings.threads, _PEAK_SECONDS)
    weights = 0
    # The server may read another store.
    with suppress(OllayaError):
        networks = store.model(store.settings.name(model)).networks.values()
        weights = max((_multiplied_weights(store, each) for each in networks), default=0)
    return {
        "cpu": machine.cpu_name(),
        "features": machine.cpu_features(),
        "threads": store.settings.threads,
        "peak_gflops": peak / 1e9,
        "ratio_to_peak": 2 * weights * tokens_a_second / peak if weights else None,
    }


def _multiplied_weights(store: ModelStore, network: Network) -> int:
    """Return how many weights each token meets, or 0 for a network that we did not build."""
    if not network.architecture:
        return 0
    files = [store.blob_path(layer) for layer in network.weights]
    tensors = index_tensors(files, network.architecture.tensors)
    return sum(
        tensor.count
        for name, tensor in tensors.items()
        if len(tensor.shape) == 2
        and "embed" not in name
        and name != network.architecture.backbone.embedding
    )
