"""The little of the CUDA driver that the engines do not offer: which GPUs exist, and their use."""

import ctypes
from contextlib import suppress


def device_count() -> int:
    count = ctypes.c_int()
    with suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0) == 0:
            driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def used_bytes(index: int) -> int:
    """The whole GPU's memory in use. Loads take turns, so a rise across one is that model's."""
    if index >= device_count():
        return 0
    driver, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    driver.cuDeviceGet(ctypes.byref(device), index)
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
    driver.cuCtxSetCurrent(context)
    driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value


def index_of(device: str) -> int:
    return int(device.partition(":")[2] or 0)
