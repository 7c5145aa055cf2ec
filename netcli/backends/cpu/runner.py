"""The one `prange`: every thread walks the table of waves, for many whole steps.

This file is compiled through the kernel cache, like a generated kernel, and is not imported.
"""

from typing import Any

from numba import int64, prange

from netcli.backends.cpu.intrinsics.entries import runner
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

PATIENCE = 200  # spins, some microseconds, before a thread takes a share that is not its own


@runner
def ENTRY(waves: Any, scratches: Any, run_shares: int, counters: int, steps: int) -> None:
    """A row of `waves` is the address of one's words, and its shares. Fewer threads take several.

    `counters` is the address of zeros: the shares finished, then each share's latest claim.
    A thread waits only for work that is under way, never for another thread to arrive, so the
    run ends even if the threading layer gives fewer threads than there are scratches.
    """
    for thread in prange(len(scratches)):
        mode = float_mode()
        set_float_mode(mode | FLUSH_DENORMALS)
        goal = 0
        for turn in range(steps * len(waves)):
            words, pieces = waves[turn % len(waves), 0], waves[turn % len(waves), 1]
            shares = min(pieces, len(scratches))
            goal += shares
            share, spins = int64(thread), 0
            while atomic_load(counters) < goal:
                claim = counters + COUNTER_BYTES * (share + 1)
                is_free = share < shares and atomic_load(claim) <= turn
                if is_free and atomic_max(claim, turn + 1) <= turn:
                    start, stop = pieces * share // shares, pieces * (share + 1) // shares
                    call_kernel(run_shares, words, start, stop, scratches[thread])
                    atomic_add(counters, 1)
                spins += 1
                if spins < PATIENCE:
                    pause()
                else:
                    share = (share + 1) % shares
                    if spins >= PATIENCE + shares:  # all are claimed; the owner may need this core
                        yield_core()
        set_float_mode(mode)
