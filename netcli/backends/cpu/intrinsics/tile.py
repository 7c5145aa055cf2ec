"""The GEMM microkernel: the innermost loop of every matrix product and convolution."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import builtin, counted
from netcli.backends.cpu.intrinsics.indices import Index
from netcli.backends.cpu.intrinsics.memory import load, store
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
) -> list[list[Lanes]]:
    """Multiply the `rows` of `left`, given as offsets, by a panel. Return each row's vectors."""
    zero = constant(builder, 0, left.dtype).broadcast(lanes)
    sums = [[cgutils.alloca_once_value(builder, zero.value) for _ in range(vectors)] for _ in rows]
    with ExitStack() as loops:
        for extent, left_stride, right_stride in depth:
            index = loops.enter_context(counted(builder, extent))
            left, right = left + index * left_stride, right + index * right_stride
        line = [load(right, i * lanes, 1, lanes, lanes) for i in range(vectors)]
        for row, totals in zip(rows, sums, strict=True):
            element = left[row].broadcast(lanes)
            for factor, total in zip(line, totals, strict=True):
                so_far = zero.with_value(builder.load(total))
                builder.store(element.multiply_add(factor, so_far).value, total)
    return [[zero.with_value(builder.load(total)) for total in totals] for totals in sums]


def register_tile(lanes: int, vectors: int, heights: tuple[int, int], depth: Depth) -> Any:
    """Return an intrinsic that stores one tile of a product, of either height, to `result`."""

    def multiply(result: Pointer, right: Pointer, left: Pointer, rows: Sequence[Index]) -> None:
        sums = multiply_tile(left, rows, right, lanes, vectors, depth)
        for number, total in enumerate(total for totals in sums for total in totals):
            store(result, number * lanes, total, lanes, lanes)

    @builtin
    def tile(
        builder: Any, result: Pointer, right: Pointer, left: Pointer, height: Lanes, *rows: Index
    ) -> None:
        if heights[0] == heights[1]:
            multiply(result, right, left, rows)
            return
        with builder.if_else((height == heights[0]).value) as ways:
            for way, count in zip(ways, heights, strict=True):
                with way:
                    multiply(result, right, left, rows[:count])

    return tile
