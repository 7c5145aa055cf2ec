"""The GEMM microkernel: the innermost loop of every matrix product and convolution."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.bfloat16 import add_bfloat16_products
from netcli.backends.cpu.intrinsics.declare import builtin, counted
from netcli.backends.cpu.intrinsics.indices import Index, quotient
from netcli.backends.cpu.intrinsics.memory import load, prefetch, store
from netcli.backends.cpu.intrinsics.pointers import Pointer
from netcli.backends.cpu.intrinsics.vector import Lanes, constant, where

Depth = Sequence[tuple[Index, int, int]]  # each loop's extent, and its stride in either operand


def tile_height(rows: Lanes, tall: int, short: int) -> Lanes:
    """Choose the next tile's height. Two short tiles beat a tall one and a nearly empty one."""
    is_short = (rows <= short) | ((rows > tall) & (rows <= 2 * short))
    return where(is_short, rows.like(short), tall)


@builtin
def multiply_tile(
    builder: Any,
    left: Pointer,
    rows: Sequence[Index],
    right: Pointer,
    lanes: int,
    vectors: int,
    depth: Depth,
    meanwhile: Callable[[Lanes], None] | None = None,
) -> list[list[Lanes]]:
    """Multiply the `rows` of `left`, given as offsets, by a panel. Return each row's vectors.

    `meanwhile` is called with each row's number, at even intervals of a depth that has one loop.
    """
    is_paired = left.dtype == types.uint32
    multiply_add = add_bfloat16_products if is_paired else Lanes.multiply_add
    zero = constant(builder, 0, types.float32 if is_paired else left.dtype).broadcast(lanes)
    sums = [[cgutils.alloca_once_value(builder, zero.value) for _ in range(vectors)] for _ in rows]

    def accumulate(left: Pointer, right: Pointer, depth: Depth) -> None:
        with ExitStack() as loops:
            for extent, left_stride, right_stride in depth:
                index = loops.enter_context(counted(builder, extent))
                left, right = left + index * left_stride, right + index * right_stride
            line = [load(right, i * lanes, 1, lanes, lanes) for i in range(vectors)]
            for row, totals in zip(rows, sums, strict=True):
                element = left[row].broadcast(lanes)
                for factor, total in zip(line, totals, strict=True):
                    so_far = zero.with_value(builder.load(total))
                    builder.store(multiply_add(element, factor, so_far).value, total)

    if meanwhile:
        ((extent, *strides),) = depth
        with counted(builder, len(rows)) as part:
            meanwhile(part)
            start, stop = (quotient(x * extent, len(rows)) for x in (part, part + 1))
            moved = left + start * strides[0], right + start * strides[1]
            accumulate(*moved, [(stop - start, strides[0], strides[1])])
    else:
        accumulate(left, right, depth)
    return [[zero.with_value(builder.load(total)) for total in totals] for totals in sums]


def register_tile(
    lanes: int, vectors: int, heights: tuple[int, int], depth: Depth, result_stride: int
) -> Any:
    """Return an intrinsic that stores one tile of a product, of either height, to `sums`.

    It prefetches the same tile of the arrays `ahead` a row at a time, as the processor would stall
    if it were asked for them all at once.
    """

    @builtin
    def tile(
        builder: Any,
        sums: Pointer,
        right: Pointer,
        left: Pointer,
        height: Lanes,
        rows: Sequence[Index],
        ahead: Sequence[Pointer],
    ) -> None:
        def fetch(row: Index, count: int = 1) -> None:
            for array in ahead:
                prefetch(array, row * result_stride, result_stride, count, lanes * vectors, 1)

        def multiply(count: int) -> None:
            if not (is_spread := bool(ahead) and len(depth) == 1):
                fetch(0, count)
            meanwhile = fetch if is_spread else None
            found = multiply_tile(left, rows[:count], right, lanes, vectors, depth, meanwhile)
            for number, total in enumerate(total for totals in found for total in totals):
                store(sums, number * lanes, total, lanes, lanes)

        if heights[0] == heights[1]:
            multiply(heights[0])
            return
        with builder.if_else((height == heights[0]).value) as ways:
            for way, count in zip(ways, heights, strict=True):
                with way:
                    multiply(count)

    return tile
