"""Starts the compiled runner on Numba's thread pool, or serially on the caller's thread."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numba
import numpy as np

from netcli.backends.cpu import cache
from netcli.graph import Array
from netcli.system.forks import is_inherited

POOL, RUNNER, SHARD_RUNNER = (
    Path(__file__).with_name(f"{name}.py").read_text("utf-8")
    for name in ("pool", "runner", "shard_runner")
)
# The serial runner releases the GIL, so that several Python threads may each run a program.
# Numba's pool releases it by itself.
_Serial = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)
_Pooled = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 3)


def has_thread_pool() -> bool:
    """Return False after a fork that inherited OpenMP, where Numba would abort on using it."""
    return not is_inherited("numba.np.ufunc.omppool")


def load_threading_layer() -> None:
    """This must precede the loading of the pool's code, which names the layer's symbols."""
    numba.get_num_threads()


def sources(threads: int) -> list[str]:
    """Return the sources that a `Job` of so many threads needs, ready to be loaded."""
    if threads == 1 or not has_thread_pool():
        return [RUNNER, SHARD_RUNNER]
    load_threading_layer()
    return [POOL, RUNNER, SHARD_RUNNER]


@functools.cache
def _pool() -> Callable[[int, int], None]:
    return functools.partial(_Pooled(cache.load(POOL).address), cache.load(RUNNER).address)


class Job:
    """Some barrier groups to run, as the words that `runner.py` reads."""

    def __init__(self, barrier_groups: Array, counters: Array, scratches: Sequence[Array]) -> None:
        self.threads = int(barrier_groups[:, 1].max(initial=1))
        self._barrier_groups, self._counters = barrier_groups, counters
        words = [1, barrier_groups.ctypes.data, len(barrier_groups)]
        words += [
            cache.load(SHARD_RUNNER).address,
            *(x.ctypes.data for x in (counters, *scratches)),
        ]
        self._words = np.array(words, np.int64)
        self._address = self._words.ctypes.data
        self._serial = _Serial(cache.load(RUNNER).address)

    def run(self, threads: int, steps: int = 1) -> None:
        if not len(self._barrier_groups):
            return
        self._words[0] = steps
        self._counters.fill(0)
        if min(threads, self.threads) == 1 or not has_thread_pool():
            self._serial(self._address, 0, 1, 0)
            return
        users_threads = numba.get_num_threads()
        numba.set_num_threads(threads)
        try:
            _pool()(self._address, threads)
        finally:
            numba.set_num_threads(users_threads)
