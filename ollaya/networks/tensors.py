"""Where each tensor lies in a checkpoint, read from safetensors headers."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from attrs import frozen

from ollaya.util import jsontext, limits
from ollaya.util.errors import InvalidRequest
from ollaya.util.validation import validate

ITEM_BYTES = {"F32": 4, "F16": 2, "BF16": 2}


class BadCheckpoint(ValueError):
    """The weights are not what their header or their architecture says."""


@frozen
class Tensor:
    """Where one tensor lies, and its type and shape."""

    dtype: str
    shape: list[int]
    offset: int
    # Which of the checkpoint's files holds it.
    shard: int = 0
    # An ONNX file keeps a linear layer's weight as [in, out].
    transposed: bool = False

    @property
    def count(self) -> int:
        return math.prod(self.shape)


@frozen
class _HeaderEntry:
    dtype: str
    shape: list[int]
    data_offsets: list[int]


def read_header(file: BinaryIO, size: int, shard: int = 0) -> dict[str, Tensor]:
    """Return the floating-point tensors of a safetensors file of `size` bytes."""
    length = int.from_bytes(file.read(8), "little")
    if not 0 < length <= min(size - 8, limits.SAFETENSORS_HEADER_BYTES):
        raise BadCheckpoint("it is not a safetensors file")
    try:
        header = jsontext.parse(file.read(length))
        if isinstance(header, dict):
            header.pop("__metadata__", None)
        entries = validate(header, dict[str, _HeaderEntry])
    except (jsontext.JsonError, InvalidRequest):
        raise BadCheckpoint("its safetensors header is malformed") from None
    tensors = {}
    for name, entry in entries.items():
        if entry.dtype not in ITEM_BYTES:
            continue
        if len(entry.data_offsets) != 2 or len(entry.shape) > 8 or min([0, *entry.shape]) < 0:
            raise BadCheckpoint(f"the header of tensor {name!r} is malformed")
        start, end = entry.data_offsets
        tensor = Tensor(entry.dtype, entry.shape, 8 + length + start, shard)
        if start < 0 or end - start != tensor.count * ITEM_BYTES[entry.dtype]:
            raise BadCheckpoint(f"the size of tensor {name!r} does not match its shape")
        if 8 + length + end > size:
            raise BadCheckpoint(f"the file ends inside tensor {name!r}")
        tensors[_todays_name(name, shard)] = tensor
    return tensors


def _todays_name(name: str, shard: int) -> str:
    """Return the name that the families use for a tensor.

    Each of a sentence encoder's dense layers has a file of its own, with the same names.
    """
    for old, new in ("LayerNorm.gamma", "LayerNorm.weight"), ("LayerNorm.beta", "LayerNorm.bias"):
        name = name.replace(old, new)
    return f"{shard}:{name}" if name.startswith("linear.") else name


def index_tensors(
    files: Iterable[Path], listed: Mapping[str, Tensor] | None = None
) -> dict[str, Tensor]:
    """Return every tensor of a checkpoint. One in another format is `listed` by its arch layer."""
    if listed is not None:
        return dict(listed)
    tensors: dict[str, Tensor] = {}
    for shard, path in enumerate(files):
        with path.open("rb") as file:
            tensors |= read_header(file, path.stat().st_size, shard)
    return tensors
