"""The little of the CUDA driver that the engines do not offer: which GPUs exist, and their use."""

import ctypes
from contextlib import suppress

from ollaya.core.hardware import Device, DeviceKind
from ollaya.util.errors import ModelLoadFailed


def device_count() -> int:
    count = ctypes.c_int()
    with suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0) == 0:
            driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def why_absent(device: Device) -> str | None:
    if device.kind is DeviceKind.CUDA and device.index >= device_count():
        return f"the CUDA driver finds {device_count()} GPUs"
    return None


def require(device: Device) -> None:
    if reason := why_absent(device):
        raise ModelLoadFailed(f"there is no {device}: {reason}")


def used_bytes(gpu: Device) -> int:
    """Return the whole GPU's memory in use.

    Loads take turns, so a rise across one is that model's.
    """
    if gpu.kind is not DeviceKind.CUDA or gpu.index >= device_count():
        return 0
    driver = ctypes.CDLL("libcuda.so.1")
    device = ctypes.c_int()
    context = ctypes.c_void_p()
    free = ctypes.c_size_t()
    total = ctypes.c_size_t()
    driver.cuDeviceGet(ctypes.byref(device), gpu.index)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    driver.cuCtxSetCurrent(context)
    driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value
