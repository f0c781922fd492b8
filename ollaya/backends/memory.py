"""What the backends' estimates of memory share."""

from collections.abc import Iterable

from ollaya.core.hardware import Precision
from ollaya.models.stored import StoredModel
from ollaya.store.manifest import Kind, Layer
from ollaya.util.errors import ModelLoadFailed
from ollaya.util.limits import MIB

# Python, the engine, and the activations of one chunk of rows.
WORKING_BYTES = 150 * MIB
# Parsed, a BPE tokenizer.json takes about this many times its size.
_TOKENIZER_GROWTH = 7


def total_size(layers: Iterable[Layer]) -> int:
    return sum(layer.size for layer in layers)


def tokenizer_bytes(model: StoredModel) -> int:
    return _TOKENIZER_GROWTH * total_size(model.manifest.all(Kind.TOKENIZER))


def out_of_memory(model: StoredModel, needed: int, available: int) -> ModelLoadFailed:
    smaller = (
        "its -int8 form"
        if model.is_built_here and model.pinned_precision is not Precision.INT8
        else "a smaller model"
    )
    return ModelLoadFailed(
        f"{model.name} needs about {needed / 1e6:,.0f} MB of memory and {available / 1e6:,.0f} MB "
        f"is available; free some, or use {smaller}"
    )
