"""The innermost loop of every matrix product and convolution."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from netcli.backends.cpu.intrinsics.declare import Pointer, builtin, integer
from netcli.backends.cpu.intrinsics.memory import load, store
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes, element_type


def register_tile(lanes: int, vectors: int, depth: Sequence[tuple[int, int]]) -> Any:
    """A function that multiplies some rows by a packed panel, holding every sum in a register.

    `depth` gives the extent and the stride of each loop along a row.
    """

    @builtin(lambda *kinds: types.none)
    def tile(
        builder: Any,
        result: Pointer,
        panels: Pointer,
        panel: Lanes | int,
        left: Pointer,
        *rows: Lanes | int,
    ) -> None:
        zero = Lanes(builder, ir.VectorType(element_type(left.dtype), lanes)(None), left.dtype)
        sums = [
            [cgutils.alloca_once_value(builder, zero.value) for _ in range(vectors)] for _ in rows
        ]
        with ExitStack() as loops:
            along = step = INT64(0)
            for extent, stride in depth:
                index = loops.enter_context(cgutils.for_range(builder, INT64(extent))).index
                along = builder.add(along, builder.mul(index, INT64(stride)))
                step = builder.add(builder.mul(step, INT64(extent)), index)
            across = builder.add(integer(panel), builder.mul(step, INT64(lanes * vectors)))
            line = Pointer(builder.gep(panels.value, [across]), panels.dtype)
            right = [load(builder, line, i * lanes, 1, lanes, lanes) for i in range(vectors)]
            column = Pointer(builder.gep(left.value, [along]), left.dtype)
            for row, totals in zip(rows, sums, strict=True):
                element = load(builder, column, row, 0, 1, 1).widened(lanes)
                for factor, total in zip(right, totals, strict=True):
                    builder.store(
                        element.times_plus(factor, zero.holding(builder.load(total))).value, total
                    )
        for number, total in enumerate(total for totals in sums for total in totals):
            store(builder, result, number * lanes, zero.holding(builder.load(total)), lanes, lanes)

    return tile
