"""Allocating arrays in memory while they fit, and then in files that are mapped into it."""

import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from netcli.errors import input_error, size
from netcli.system.folders import cache_folder
from netcli.system.machine import free_memory

MEMORY_VARIABLE = "NETCLI_MEMORY_MB"
# Of the usable memory. The rest is for the model.
PARSED_FRACTION, ENCODED_FRACTION = 0.25, 0.4


class Allocator:
    """Like `numpy.empty`, until its arrays would take more than `fraction` of the usable memory."""

    def __init__(self, fraction: float) -> None:
        self._room = fraction * usable_memory()

    def __call__(self, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        if (nbytes := math.prod(shape) * np.dtype(dtype).itemsize) <= self._room:
            self._room -= nbytes
            return np.empty(shape, dtype)
        # A full disk would show only as a crash, when a page of the array is first written.
        if nbytes > shutil.disk_usage(folder := scratch_folder()).free:
            raise input_error(
                f"these data need {size(nbytes)}, which fit neither in memory nor in {folder}",
                help="make room, or set NETCLI_CACHE_DIR to a folder on another disk",
            )
        with tempfile.TemporaryFile(dir=folder) as file:  # it lasts for as long as it is mapped
            return np.asarray(np.memmap(file, dtype, "w+", shape=shape))


MAX_BLOCK_VALUES = 2**22


def data_folder(rank: int = 0) -> Path:
    return cache_folder() / (f"data-{rank}" if rank else "data")


def usable_memory() -> float:
    """Return the bytes that are free, within the limits of this process and of its container."""
    if given := os.environ.get(MEMORY_VARIABLE):
        if not given.isdecimal():
            raise input_error(f"{MEMORY_VARIABLE} must be a whole number, but is `{given}`")
        return int(given) * 1e6
    free = free_memory(with_swap=False)
    if sys.platform == "linux":
        import resource

        allowed, _ = resource.getrlimit(resource.RLIMIT_DATA)  # `ulimit -d`
        return free if allowed == resource.RLIM_INFINITY else min(free, allowed)
    return free


def scratch_folder() -> str:
    """The temporary folder comes second, because it may itself lie in memory."""
    with suppress(OSError):
        (folder := data_folder()).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return str(folder)
    return tempfile.gettempdir()


def blocks(count: int, width: int) -> Iterator[slice]:
    """Cut `count` rows of `width` values into blocks that are small enough to work on."""
    size = max(1, MAX_BLOCK_VALUES // width)
    return (slice(start, start + size) for start in range(0, count, size))
