"""Reads tensors as float32, one at a time, so that no more than one is ever in memory."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ollaya.networks.tensors import ITEM_BYTES, BadCheckpoint, Tensor

Floats = NDArray[np.float32]


class Checkpoint:
    """Open weight files.

    It reads by offset, as mapped pages would count as the process's memory.
    """

    def __init__(self, files: Sequence[Path], tensors: Mapping[str, Tensor]) -> None:
        self._tensors = tensors
        self._files = [path.open("rb", buffering=0) for path in files]

    def close(self) -> None:
        for file in self._files:
            file.close()

    def __getitem__(self, name: str) -> Floats:
        tensor = self._tensor(name)
        values = _widen(self._read(tensor, 0, tensor.count), tensor.dtype).reshape(tensor.shape)
        return values.T if tensor.transposed else values

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def get(self, name: str) -> Floats | None:
        return self[name] if name in self._tensors else None

    def is_narrow(self, name: str) -> bool:
        return self._tensor(name).dtype != "F32"

    def rows(self, name: str, indices: Sequence[int]) -> Floats:
        tensor = self._tensor(name)
        count, width = tensor.shape
        if not 0 <= min(indices) <= max(indices) < count:
            raise BadCheckpoint(f"the tokenizer has ids beyond the {count} rows of {name}")
        file = self._files[tensor.shard].fileno()
        size = width * ITEM_BYTES[tensor.dtype]
        data = b"".join([os.pread(file, size, tensor.offset + index * size) for index in indices])
        return _widen(data, tensor.dtype).reshape(-1, width)

    def _tensor(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise BadCheckpoint(f"the weights have no tensor {name!r}")
        return self._tensors[name]

    def _read(self, tensor: Tensor, first: int, count: int) -> bytes:
        size = ITEM_BYTES[tensor.dtype]
        return os.pread(
            self._files[tensor.shard].fileno(), count * size, tensor.offset + first * size
        )


def _widen(data: bytes, dtype: str) -> Floats:
    if dtype == "BF16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, "<f2" if dtype == "F16" else "<f4").astype(np.float32, copy=False)
