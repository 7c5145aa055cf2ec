"""Runs some shares of a wave, from the words that `table.py` describes.

This file is compiled through the kernel cache, like a generated kernel, and is not imported.
"""

from typing import Any

from numba import int64

from netcli.backends.cpu.intrinsics.entries import kernel
from netcli.backends.cpu.intrinsics.indices import clamp, least, quotient
from netcli.backends.cpu.intrinsics.memory import address_of, pointer
from netcli.backends.cpu.intrinsics.threads import (
    ARGUMENTS_AT,
    FIRSTS_AT,
    IS_TIMED_AT,
    SLABS_AT,
    atomic_add,
    call_kernel,
    clock_ticks,
)


@kernel
def ENTRY(words: Any, start: int, stop: int, scratch: int) -> None:
    is_timed = pointer(scratch + IS_TIMED_AT, int64)[0]
    firsts, arguments = pointer(scratch + FIRSTS_AT, int64), pointer(scratch + ARGUMENTS_AT, int64)
    sweep = 1
    while sweep < words[0]:
        end, slabs, stride = sweep + words[sweep], words[sweep + 1], words[sweep + 2]
        before, shares, depth = words[sweep + 3], words[sweep + 4], words[sweep + 5]
        first = quotient(slabs * clamp(start - before, shares + 1), shares)
        finish = quotient(slabs * clamp(stop - before, shares + 1), shares)
        while first < finish:
            firsts[depth], last, call = first, least(first + stride, finish), sweep + 6
            while call < end:
                chunks, clock, at = words[call + 2], words[call + 3], call + 4
                low, high = quotient(chunks * first, slabs), quotient(chunks * last, slabs)
                if clock < 0:
                    call_kernel(words[call + 1], address_of(words, at), low, high, scratch)
                elif low < high:
                    for number in range(quotient(words[call] - 4, 3)):
                        slab, at = words[at + 1], at + 3
                        # As if the whole array were there, with the slabs in hand at its offset.
                        shift = (slab > 0) * (scratch + SLABS_AT) - firsts[words[at - 1]] * slab
                        arguments[number] = words[at - 3] + shift
                    began = clock_ticks() if is_timed else 0
                    call_kernel(words[call + 1], scratch + ARGUMENTS_AT, low, high, scratch)
                    if is_timed:
                        atomic_add(clock, clock_ticks() - began)
                call += words[call]
            first = last
        sweep = end
