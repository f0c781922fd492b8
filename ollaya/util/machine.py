"""What differs between Linux and macOS: CPUs, memory and a process's share of it."""

import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path("/")
_LINUX = sys.platform == "linux"
_KERNEL_FEATURES = (
    *("avx", "avx2", "fma", "avx_vnni", "avx512f", "avx512_vnni", "amx_int8"),
    *("asimd", "asimdhp", "asimddp", "i8mm", "bf16", "sve", "sve2", "sme"),
)


class ProcessMemory(NamedTuple):
    """A process's memory in bytes."""

    resident: int = 0
    peak: int = 0
    # The part of `resident` that maps files, which the kernel also counts as available.
    mapped: int = 0


def usable_cpus(root: Path = ROOT) -> int:
    """Return the CPUs that this process may use, given its affinity and its cgroups' quotas."""
    affinity = getattr(os, "sched_getaffinity", None)
    counts = [len(affinity(0)) if affinity else os.cpu_count() or 1]
    for group in _cgroups("cpu", root):
        words = _words(group / "cpu.max") or (
            _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        )
        if len(words) == 2 and words[0].isdigit():
            counts.append(math.ceil(int(words[0]) / int(words[1])))
    return max(1, min(counts))


def available_memory(root: Path = ROOT) -> int:
    """Return the bytes that a new process could use, page cache included, within its cgroups."""
    if not _LINUX:
        # macOS compresses and swaps on demand, so only what cannot fit at all is refused.
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    amounts = [_fields(root / "proc/meminfo").get("MemAvailable", sys.maxsize) * 1024]
    for group in _cgroups("memory", root):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        used = _words(group / "memory.current") or _words(group / "memory.usage_in_bytes")
        if limit and used and limit[0].isdigit():
            stat = _fields(group / "memory.stat")
            cached = sum(
                stat.get(f"total_{key}", stat.get(key, 0))
                for key in ("active_file", "inactive_file")
            )
            amounts.append(int(limit[0]) - int(used[0]) + cached)
    return max(0, min(amounts))


def total_memory(root: Path = ROOT) -> int:
    """Return the bytes that a process could use if it had the machine, or its cgroup, to itself."""
    amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _cgroups("memory", root):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        amounts += [int(limit[0])] if limit and limit[0].isdigit() else []
    return min(amounts)


def available_here() -> int:
    """Return the bytes that this process can still take, within its `ulimit` too."""
    import resource

    amounts = [available_memory()]
    status = _fields(Path("/proc/self/status"))
    for kind, used in (resource.RLIMIT_DATA, "VmData"), (resource.RLIMIT_AS, "VmSize"):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            amounts.append(limit - status.get(used, 0) * 1024)
    return max(0, min(amounts))


def process_memory(pid: int) -> ProcessMemory:
    """Return a process's memory, or zeros if it has ended.

    On macOS the peak is the current size.
    """
    if not _LINUX:
        import subprocess

        listing = subprocess.run(
            ["ps", "-o", "rss=", "-p", str(pid)], capture_output=True, check=False
        )
        resident = int(listing.stdout.strip() or 0) * 1024
        return ProcessMemory(resident, resident)
    status = _fields(Path(f"/proc/{pid}/status"))
    return ProcessMemory(*(status.get(key, 0) * 1024 for key in ("VmRSS", "VmHWM", "RssFile")))


def sums_int8_pairs_narrowly(root: Path = ROOT) -> bool:
    """Whether this CPU's int8 kernels can overflow.

    x86 without VNNI adds each two neighbouring products in 16 bits, which can overflow.
    """
    if os.uname().machine not in ("x86_64", "amd64"):
        return False
    flags = set(_words(root / "proc/cpuinfo"))
    # With AVX-512, ONNX Runtime takes that kernel, whatever the narrower units can do.
    return ("avx512_vnni" if "avx512f" in flags else "avx_vnni") not in flags


def cpu_name(root: Path = ROOT) -> str:
    """Return the processor's or the board's name, with its architecture."""
    # An ARM board has its name in the device tree, and only numbers in cpuinfo.
    board = _text(root / "proc/device-tree/model").strip("\0\n")
    named = re.search(r"(?m)^model name\s*: (.+)", _text(root / "proc/cpuinfo"))
    return ", ".join(filter(None, [board or (named and named[1]), os.uname().machine]))


def cpu_features(root: Path = ROOT) -> list[str]:
    """Return those of its instruction sets that decide which kernels ONNX Runtime takes."""
    flags = set(_words(root / "proc/cpuinfo"))
    return [name for name in _KERNEL_FEATURES if name in flags]


def return_freed_memory() -> None:
    """Give freed memory back to the system. glibc otherwise keeps it for reuse."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def map_large_blocks() -> None:
    """Have glibc map each large block on its own.

    glibc otherwise moves ever larger blocks into its heaps, from which they never all return.
    """
    import ctypes

    m_mmap_threshold = -3
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(m_mmap_threshold, 128 * 1024)


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, in either hierarchy.

    The tightest limit binds.
    """
    for line in _words(root / "proc/self/cgroup"):
        _, _, rest = line.partition(":")
        controllers, _, path = rest.partition(":")
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controller if controllers else "")
            group = Path(path.lstrip("/"))
            yield from (mount / level for level in (group, *group.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _fields(path: Path) -> dict[str, int]:
    return {key: int(value) for key, value in re.findall(r"(?m)^(\w+):?\s+(\d+)", _text(path))}


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
