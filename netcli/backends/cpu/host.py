"""What this machine offers."""

import functools
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from llvmlite import binding

from netcli.errors import input_error


@dataclass(frozen=True)
class Vectors:
    """The vector registers."""

    bits: int
    registers: int

    def lanes(self, itemsize: int) -> int:
        return self.bits // (8 * itemsize)


@functools.cache
def _features() -> Mapping[str, bool]:
    return dict(binding.get_host_cpu_features())


def host_vectors() -> Vectors:
    """The widest vectors at hand, or those that `NETCLI_VECTOR_BITS` asks for.

    Any width runs on any processor, since LLVM splits a vector that is too wide.
    """
    features = _features()
    native = 512 if features.get("avx512f") else 256 if features.get("avx2") else 128
    bits = os.environ.get("NETCLI_VECTOR_BITS") or str(native)
    if bits not in ("128", "256", "512"):
        raise input_error(f"NETCLI_VECTOR_BITS must be 128, 256 or 512, but is {bits}")
    return Vectors(int(bits), registers=32 if bits == "512" or "sse2" not in features else 16)


def processor() -> str:
    """Everything that machine code may depend on."""
    return f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may run on, within its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, then v1
        try:
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
        except (OSError, ValueError):  # no such file, or a quota of "max"
            continue
        if quota > 0:
            return min(cores or 1, math.ceil(quota / period))
    return cores or 1


def free_memory(
    cgroup: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int:
    """The bytes that this process may yet take, within its container's or its job's limit."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if sys.platform == "linux":
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - used.vms)
        private = used.rss - used.shared  # the pages of mapped files can be given back
        rooms += [limit - private for limit in _memory_limits(cgroup, own)]
    return max(0, int(min(rooms)))


def _memory_limits(cgroup: Path, own: Path) -> Iterator[int]:
    """Of this process's groups and those around them, in either version of the interface."""
    with suppress(OSError):
        for group in {
            Path(line.split(":", 2)[2].lstrip("/")) for line in own.read_text().splitlines()
        }:
            for each in (group, *group.parents):
                for file in (each / "memory.max", "memory" / each / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                        yield int((cgroup / file).read_text())
