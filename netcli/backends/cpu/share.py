"""Runs some shares of a wave, from the words that `table.py` describes.

This file is compiled through the kernel cache, like a generated kernel, and is not imported.
"""

from typing import Any

from netcli.backends.cpu.intrinsics import clamp, int64, kernel, least, pointer, quotient
from netcli.backends.cpu.intrinsics.threads import (
    ARGUMENTS_AT,
    IS_TIMED_AT,
    SLABS_AT,
    atomic_add,
    call_kernel,
    clock_ticks,
)


@kernel
def ENTRY(words: Any, start: int, stop: int, scratch: int) -> None:
    is_timed = pointer(scratch + IS_TIMED_AT, int64)[0]
    arguments = pointer(scratch + ARGUMENTS_AT, int64)
    band = 1
    while band < words[0]:
        end, slabs, stride = band + words[band], words[band + 1], words[band + 2]
        before, shares = words[band + 3], words[band + 4]
        first = quotient(slabs * clamp(start - before, shares + 1), shares)
        finish = quotient(slabs * clamp(stop - before, shares + 1), shares)
        while first < finish:
            last, call = least(first + stride, finish), band + 5
            while call < end:
                for number in range((words[call] >> 1) - 2):
                    address, slab = words[call + 4 + 2 * number], words[call + 5 + 2 * number]
                    # As if the whole array were there, with the slabs in hand at its offset.
                    arguments[number] = address + (slab > 0) * (scratch + SLABS_AT) - first * slab
                chunks, began = words[call + 2], clock_ticks() if is_timed else 0
                low, high = quotient(chunks * first, slabs), quotient(chunks * last, slabs)
                if low < high:
                    call_kernel(words[call + 1], scratch + ARGUMENTS_AT, low, high, scratch)
                if is_timed:
                    atomic_add(words[call + 3], clock_ticks() - began)
                call += words[call]
            first = last
        band = end
