"""The GEMM microkernel: the innermost loop of every matrix product and convolution."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import builtin, integer, integers
from netcli.backends.cpu.intrinsics.memory import load, store
from netcli.backends.cpu.intrinsics.pointers import Pointer
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes, element_type, where

Depth = Sequence[tuple[int, int, int]]  # each loop's extent, and its stride in either operand


@builtin(lambda *kinds: types.int64)
def tile_height(builder: Any, remaining: Lanes, tall: int, short: int) -> Any:
    """Choose the next tile's height. Two short tiles beat a tall one and a nearly empty one."""
    rows = integers(builder, remaining)
    is_short = (rows <= short) | ((rows > tall) & (rows <= 2 * short))
    return where(is_short, rows.like(short), tall).lane(0)


def register_tile(lanes: int, vectors: int, heights: tuple[int, int], depth: Depth) -> Any:
    """Return an intrinsic that multiplies some rows by a panel, accumulating in registers."""

    def multiply(
        builder: Any, result: Pointer, right: Pointer, left: Pointer, rows: Sequence[Lanes | int]
    ) -> None:
        zero = Lanes(builder, ir.VectorType(element_type(left.dtype), lanes)(None), left.dtype)
        sums = [
            [cgutils.alloca_once_value(builder, zero.value) for _ in range(vectors)] for _ in rows
        ]
        with ExitStack() as loops:
            for extent, left_stride, right_stride in depth:
                index = loops.enter_context(cgutils.for_range(builder, INT64(extent))).index
                left = left.plus(builder, builder.mul(index, INT64(left_stride)))
                right = right.plus(builder, builder.mul(index, INT64(right_stride)))
            line = [load(builder, right, i * lanes, 1, lanes, lanes) for i in range(vectors)]
            for row, totals in zip(rows, sums, strict=True):
                element = load(builder, left, row, 0, 1, 1).broadcast(lanes)
                for factor, total in zip(line, totals, strict=True):
                    so_far = zero.with_value(builder.load(total))
                    builder.store(element.multiply_add(factor, so_far).value, total)
        for number, total in enumerate(total for totals in sums for total in totals):
            store(
                builder, result, number * lanes, zero.with_value(builder.load(total)), lanes, lanes
            )

    @builtin(lambda *kinds: types.none)
    def tile(
        builder: Any,
        result: Pointer,
        right: Pointer,
        panel: Lanes | int,
        left: Pointer,
        matrix: Lanes | int,
        height: Lanes,
        *rows: Lanes | int,
    ) -> None:
        operands = right.plus(builder, integer(panel)), left.plus(builder, integer(matrix))
        if heights[0] == heights[1]:
            multiply(builder, result, *operands, rows)
            return
        with builder.if_else(builder.icmp_signed("==", integer(height), INT64(heights[0]))) as ways:
            for way, count in zip(ways, heights, strict=True):
                with way:
                    multiply(builder, result, *operands, rows[:count])

    return tile
