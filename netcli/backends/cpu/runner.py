"""The backend's only `prange`: each thread walks the barrier groups, for many whole steps.

This file is compiled through the kernel cache, like a generated kernel, and is not imported.
"""

from typing import Any

from numba import int64, prange

from netcli.backends.cpu.intrinsics.decorators import runner
from netcli.backends.cpu.intrinsics.threads import (
    COUNTER_BYTES,
    FLUSH_DENORMALS,
    atomic_add,
    atomic_load,
    atomic_max,
    call_kernel,
    float_mode,
    pause,
    set_float_mode,
    yield_core,
)

SPINS_BEFORE_STEALING = 200  # some microseconds, after which a thread takes others' shards


@runner
def ENTRY(barrier_groups: Any, scratches: Any, run_shards: int, counters: int, steps: int) -> None:
    """Run `steps` steps, with work stealing inside each barrier group.

    A row of `barrier_groups` is the address of a group's record and its number of shards. With
    fewer threads than that, each takes several. `counters` is the address of zeroed words: the
    number of shards finished, then each shard's lock, which holds the last ticket that took it.

    A thread waits only for work in progress, never for another thread to arrive, so the run ends
    even if the threading layer starts fewer threads than there are scratch buffers.
    """
    for thread in prange(len(scratches)):
        mode = float_mode()
        set_float_mode(mode | FLUSH_DENORMALS)
        goal = 0
        for ticket in range(steps * len(barrier_groups)):
            group = ticket % len(barrier_groups)
            words, pieces = barrier_groups[group, 0], barrier_groups[group, 1]
            shards = min(pieces, len(scratches))
            goal += shards
            shard, spins = int64(thread), 0
            while atomic_load(counters) < goal:
                lock = counters + COUNTER_BYTES * (shard + 1)
                is_free = shard < shards and atomic_load(lock) <= ticket
                if is_free and atomic_max(lock, ticket + 1) <= ticket:
                    start, stop = pieces * shard // shards, pieces * (shard + 1) // shards
                    call_kernel(run_shards, words, start, stop, scratches[thread])
                    atomic_add(counters, 1)
                spins += 1
                if spins < SPINS_BEFORE_STEALING:
                    pause()
                else:
                    shard = (shard + 1) % shards
                    if spins >= SPINS_BEFORE_STEALING + shards:  # all are taken; free the core
                        yield_core()
        set_float_mode(mode)
