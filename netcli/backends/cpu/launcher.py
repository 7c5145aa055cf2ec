"""Starts the compiled runner on Numba's thread pool, or serially if a fork has lost the pool."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba

from netcli.backends.cpu import cache
from netcli.graph import Array
from netcli.system.forks import is_inherited

RUNNER, SHARD_RUNNER = (
    Path(__file__).with_name(x).read_text("utf-8") for x in ("runner.py", "shard_runner.py")
)
SERIAL_RUNNER = RUNNER.replace("in prange(", "in range(")

_load_once = functools.cache(cache.load)


def has_thread_pool() -> bool:
    """Return False after a fork that inherited OpenMP, where Numba would abort on using it."""
    return not is_inherited("numba.np.ufunc.omppool")


def sources() -> list[str]:
    """Return the sources that must be compiled before `launch`."""
    return [RUNNER if has_thread_pool() else SERIAL_RUNNER, SHARD_RUNNER]


def shard_runner_address() -> Any:
    """Return the address of the function that runs a range of a barrier group's shards."""
    return _load_once(SHARD_RUNNER).address


def launch(barrier_groups: Array, scratches: Array, counters: int, steps: int) -> None:
    """Run `barrier_groups` for `steps` steps, with one thread for each scratch buffer."""
    source, scratches = (RUNNER, scratches) if has_thread_pool() else (SERIAL_RUNNER, scratches[:1])
    _load_once(source)(barrier_groups, scratches, shard_runner_address(), counters, steps)


@contextmanager
def thread_pool(threads: int) -> Iterator[None]:
    """Set Numba's thread count inside the block, and then restore the user's."""
    users_threads = numba.get_num_threads()
    numba.set_num_threads(threads)
    try:
        yield
    finally:
        numba.set_num_threads(users_threads)
