"""Runs a range of a barrier group's shards, from the records that `table.py` describes.

This file is compiled through the kernel cache, like a generated kernel, and is not imported.
"""

from typing import Any

from numba import int64

from netcli.backends.cpu.intrinsics.arithmetic import where
from netcli.backends.cpu.intrinsics.decorators import kernel
from netcli.backends.cpu.intrinsics.indices import clamp, index_min, quotient
from netcli.backends.cpu.intrinsics.memory import pointer
from netcli.backends.cpu.intrinsics.threads import (
    ARGUMENTS_AT,
    BLOCKS_AT,
    FIRSTS_AT,
    IS_TIMED_AT,
    atomic_add,
    call_kernel,
    clock_ticks,
)


@kernel
def ENTRY(words: Any, start: int, stop: int, scratch: int) -> None:
    is_timed = pointer(scratch + IS_TIMED_AT, int64)[0] != 0
    firsts, arguments = pointer(scratch + FIRSTS_AT, int64), pointer(scratch + ARGUMENTS_AT, int64)
    loop = 1
    while loop < words[0]:
        end, blocks, stride = (loop + words[loop], words[loop + 1], words[loop + 2])
        before, shards, depth = words[loop + 3], words[loop + 4], words[loop + 5]
        first = quotient(blocks * clamp(start - before, shards + 1), shards)
        finish = quotient(blocks * clamp(stop - before, shards + 1), shards)
        while first < finish:
            firsts[depth], last, call = first, index_min(first + stride, finish), loop + 6
            while call < end:
                chunks, clock, at = words[call + 2], words[call + 3], call + 4
                low, high = quotient(chunks * first, blocks), quotient(chunks * last, blocks)
                if clock < 0:
                    call_kernel(words[call + 1], (words + at).address, low, high, scratch)
                elif low < high:
                    for number in range(quotient(words[call] - 4, 3)):  # type: ignore[call-overload]
                        block_bytes, at = words[at + 1], at + 3
                        # Offset the base address, so that the current blocks fall in scratch.
                        skipped = firsts[words[at - 1]] * block_bytes
                        shift = where(block_bytes > 0, scratch + BLOCKS_AT, 0) - skipped
                        arguments[number] = words[at - 3] + shift
                    if is_timed:
                        atomic_add(clock, -clock_ticks())
                    call_kernel(words[call + 1], scratch + ARGUMENTS_AT, low, high, scratch)
                    if is_timed:
                        atomic_add(clock, clock_ticks())
                call += words[call]
            first = last
        loop = end
