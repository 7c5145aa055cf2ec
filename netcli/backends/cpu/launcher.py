"""Starts the compiled runner on Numba's threads or, where a fork has lost those, on this one."""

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
    """GNU OpenMP does not survive a fork, and Numba ends a forked process that calls it."""
    return not is_inherited("numba.np.ufunc.omppool")


def sources() -> list[str]:
    """What `launch` needs to have compiled."""
    return [RUNNER if has_thread_pool() else SERIAL_RUNNER, SHARD_RUNNER]


def shard_runner_address() -> Any:
    """The address of the function that runs some shares of a wave."""
    return _load_once(SHARD_RUNNER).address


def launch(barrier_groups: Array, scratches: Array, counters: int, steps: int) -> None:
    """Run the `barrier_groups` so many times, on a thread for each scratch."""
    source, scratches = (RUNNER, scratches) if has_thread_pool() else (SERIAL_RUNNER, scratches[:1])
    _load_once(source)(barrier_groups, scratches, shard_runner_address(), counters, steps)


@contextmanager
def thread_pool(threads: int) -> Iterator[None]:
    """Give Numba's pool this size, and then the user's own again."""
    users_threads = numba.get_num_threads()
    numba.set_num_threads(threads)
    try:
        yield
    finally:
        numba.set_num_threads(users_threads)
