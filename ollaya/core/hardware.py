"""Where a model runs, and in which kind of number."""

import re
from enum import StrEnum
from typing import Self

from attrs import frozen


class Precision(StrEnum):
    """The kind of number that a network computes in."""

    FP32 = "fp32"
    FP16 = "fp16"
    INT8 = "int8"

    @property
    def bytes_per_weight(self) -> int:
        return {Precision.FP32: 4, Precision.FP16: 2, Precision.INT8: 1}[self]

    @property
    def label(self) -> str:
        """Its name as `details` shows it, in the manner of a GGUF's quantisation."""
        return self.upper().replace("FP", "F")


class DeviceKind(StrEnum):
    """The CPU, or a kind of GPU."""

    # Only ever a setting: a GPU where one works, and otherwise the CPU.
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    METAL = "metal"


@frozen
class Device:
    """The CPU or one GPU, or the setting `auto`."""

    kind: DeviceKind
    index: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"auto|cpu|metal|cuda(:[0-9]{1,3})?", text, re.IGNORECASE | re.ASCII):
            raise ValueError("expected auto, cpu, cuda, cuda:<n> or metal")
        kind, _, index = text.lower().partition(":")
        return cls(DeviceKind(kind), int(index or 0))

    @property
    def is_gpu(self) -> bool:
        return self.kind in (DeviceKind.CUDA, DeviceKind.METAL)

    def __str__(self) -> str:
        return f"cuda:{self.index}" if self.kind is DeviceKind.CUDA else self.kind.value


AUTO = Device(DeviceKind.AUTO)
CPU = Device(DeviceKind.CPU)


@frozen
class Placement:
    """Where a loaded model is."""

    device: Device
    # A `Precision`'s label, or a GGUF's quantisation.
    quantisation: str
    vram: int = 0
