"""The cores and the memory that are this process's to use."""

import math
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path


def allowed_cores() -> Collection[int]:
    return (
        os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    )


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup"), among: Collection[int] = ()) -> int:
    """The cores that this process may run on, or else those given, within its container's quota."""
    cores = len(among or allowed_cores())
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, then v1
        try:
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
        except (OSError, ValueError):  # no such file, or a quota of "max"
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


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
