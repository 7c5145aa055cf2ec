"""The cores and the memory that this process may use."""

import functools
import math
import os
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path


def allowed_cores() -> Collection[int]:
    return os.sched_getaffinity(0) if sys.platform == "linux" else range(os.cpu_count() or 1)


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup"), among: Collection[int] = ()) -> int:
    """Count the cores that this process may run on, or those `among`, up to the cgroup's quota.

    A Mac's efficiency cores do not count: threads get equal work, so all would wait for those.
    """
    cores = len(among or allowed_cores())
    if sys.platform == "darwin":
        return max(1, cores - _efficiency_cores())
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, then v1
        try:
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
        except (OSError, ValueError):  # no such file, or a quota of "max"
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


@functools.cache
def _efficiency_cores() -> int:
    """Count a Mac's efficiency cores, from lines such as `hw.perflevel1.name: Efficiency`."""
    try:
        listing = subprocess.run(["/usr/sbin/sysctl", "hw"], capture_output=True, text=True).stdout
    except OSError:
        return 0
    facts = dict(line.partition(": ")[::2] for line in listing.splitlines())
    levels = (key.removesuffix(".name") for key, value in facts.items() if value == "Efficiency")
    return sum(int(facts.get(f"{level}.logicalcpu", 0)) for level in levels)


def level_two_cache_bytes() -> int | None:
    """Return one core's part of its second-level cache, where Linux says what that is."""
    with suppress(OSError, ValueError):
        for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
            if (cache / "level").read_text().strip() == "2":
                kilobytes = int((cache / "size").read_text().strip().removesuffix("K"))
                sharing = int((cache / "shared_cpu_map").read_text().replace(",", ""), 16)
                return 1024 * kilobytes // max(1, sharing.bit_count())
    return None


def free_memory(
    cgroup: Path = Path("/sys/fs/cgroup"),
    own: Path = Path("/proc/self/cgroup"),
    *,
    with_swap: bool = True,
) -> int:
    """Return the bytes that this process can still allocate, within any cgroup or job limit."""
    import psutil

    process = psutil.Process()
    used, memory = process.memory_info(), psutil.virtual_memory()
    if sys.platform == "darwin":
        # macOS keeps little memory free: it compresses other programs' pages, and adds swap on
        # demand.
        return max(memory.available, memory.total - memory.wired - used.rss)
    headrooms = [memory.available]
    with suppress(RuntimeError, OSError):  # Windows' performance counters may be switched off
        headrooms[0] += psutil.swap_memory().free if with_swap else 0
    if sys.platform == "linux":
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            headrooms.append(limit - used.vms)
        private = used.rss - used.shared  # the pages of mapped files can be reclaimed
        headrooms += [limit - private for limit in _memory_limits(cgroup, own)]
    return max(0, int(min(headrooms)))


def _memory_limits(cgroup: Path, own: Path) -> Iterator[int]:
    """Yield the memory limits of this process's cgroups and their ancestors, in v1 or v2."""
    with suppress(OSError):
        for group in {
            Path(line.split(":", 2)[2].lstrip("/")) for line in own.read_text().splitlines()
        }:
            for each in (group, *group.parents):
                for file in (each / "memory.max", "memory" / each / "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                        yield int((cgroup / file).read_text())
