"""Where data that do not fit in memory go, and how much does fit."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from netcli.errors import InputError, input_error
from netcli.system.folders import cache_folder
from netcli.system.machine import free_memory

MEMORY_VARIABLE = "NETCLI_MEMORY_MB"


def data_folder() -> Path:
    return cache_folder() / "data"


def writable_data_folder() -> str | None:
    """None stands for the temporary folder, which comes second because it may lie in memory."""
    with suppress(OSError):
        (folder := data_folder()).mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return str(folder)
    return None


def no_room(error: OSError) -> InputError:
    return input_error(
        f"cannot write the scratch file that a large table needs: {error.strerror}",
        help="make room, or set NETCLI_CACHE_DIR to a folder on another disk",
    )


def usable_memory() -> float:
    """The bytes that are free, within the limits of this process and of its container."""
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
