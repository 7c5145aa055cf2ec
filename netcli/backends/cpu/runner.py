"""What each thread runs: it walks the barrier groups, for many whole steps.

This file is compiled through the kernel cache, like a generated kernel, and is not imported.
"""

from typing import Any

from numba import int64

from netcli.backends.cpu.intrinsics.declare import integers
from netcli.backends.cpu.intrinsics.decorators import kernel
from netcli.backends.cpu.intrinsics.indices import index_min, modulo, quotient
from netcli.backends.cpu.intrinsics.memory import pointer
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


@kernel
def ENTRY(job: Any, thread: Any, threads: Any, _: Any) -> None:
    """Run the `job` that `launcher.py` describes, with work stealing inside each barrier group.

    A barrier group is the address of its record and its number of shards. With fewer threads than
    that, each takes several. `counters` is the address of zeroed words: the number of shards
    finished, then each shard's lock, which holds the last ticket that took it.

    A thread waits only for work in progress, never for another thread to arrive, so the run ends
    even if the threading layer starts fewer threads than it was asked for.
    """
    steps, barrier_groups, count = job[0], pointer(job[1], int64), job[2]
    run_shards, counters, scratch = job[3], job[4], job[5 + thread]
    mode = float_mode()
    set_float_mode(mode | FLUSH_DENORMALS)
    goal = integers(0)
    for step in range(steps):
        for group in range(count):
            words, pieces = barrier_groups[2 * group], barrier_groups[2 * group + 1]
            ticket, shards = step * count + group, index_min(pieces, threads)
            goal += shards
            shard, spins = thread, 0
            while atomic_load(counters) < goal:
                lock = counters + COUNTER_BYTES * (shard + 1)
                if (shard < shards) & (atomic_load(lock) <= ticket):  # noqa: SIM102 (no `and`)
                    if atomic_max(lock, ticket + 1) <= ticket:
                        start = quotient(pieces * shard, shards)
                        stop = quotient(pieces * (shard + 1), shards)
                        call_kernel(run_shards, words, start, stop, scratch)
                        atomic_add(counters, 1)
                spins += 1
                if spins < SPINS_BEFORE_STEALING:
                    pause()
                else:
                    shard = modulo(shard + 1, shards)
                    if spins >= SPINS_BEFORE_STEALING + shards:  # all are taken; free the core
                        yield_core()
    set_float_mode(mode)
