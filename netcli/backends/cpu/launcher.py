"""Starts the compiled runner on Numba's thread pool, or serially on the caller's thread."""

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


def _runner(max_threads: int) -> str:
    """The serial runner needs no pool, so several Python threads may each launch a program."""
    return RUNNER if max_threads > 1 and has_thread_pool() else SERIAL_RUNNER


def sources(max_threads: int) -> list[str]:
    """Return the sources that must be compiled before `launch`."""
    return [_runner(max_threads), SHARD_RUNNER]


def shard_runner_address() -> Any:
    """Return the address of the function that runs a range of a barrier group's shards."""
    return _load_once(SHARD_RUNNER).address


def launch(
    barrier_groups: Array, scratches: Array, counters: int, steps: int, max_threads: int
) -> None:
    """Run `barrier_groups` for `steps` steps, with one thread for each scratch buffer."""
    source = _runner(max_threads)
    scratches = scratches if source is RUNNER else scratches[:1]
    _load_once(source)(barrier_groups, scratches, shard_runner_address(), counters, steps)


@contextmanager
def thread_pool(threads: int, max_threads: int) -> Iterator[None]:
    """Set Numba's thread count inside the block, and then restore the user's."""
    if max_threads == 1:
        yield
        return
    users_threads = numba.get_num_threads()
    numba.set_num_threads(threads)
    try:
        yield
    finally:
        numba.set_num_threads(users_threads)
