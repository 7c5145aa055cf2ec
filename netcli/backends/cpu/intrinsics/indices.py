"""Index arithmetic, on plain integers or lane by lane."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from netcli.backends.cpu.intrinsics.declare import builtin, integer, integers
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes, Vector, call, where


def _index_type(width: int) -> Any:
    """Return the Numba type of an index, which for one lane is a plain integer."""
    return Vector(types.int64, width) if width > 1 else types.int64


def _as_index(index: Lanes) -> Any:
    return index if index.width > 1 else index.lane(0)


def _on_indices(function: Callable[[Lanes, Lanes], Lanes]) -> Any:
    @functools.wraps(function)
    def write(builder: Any, index: Lanes | int, number: Lanes | int) -> Any:
        index = integers(builder, index)
        return _as_index(function(index, integers(builder, number, index.width)))

    return builtin(lambda index, number: _index_type(getattr(index, "width", 1)))(write)


@_on_indices
def quotient(index: Lanes, divisor: Lanes) -> Lanes:
    return index.with_value(index.builder.udiv(index.value, divisor.value))


@_on_indices
def modulo(index: Lanes, divisor: Lanes) -> Lanes:
    return index.with_value(index.builder.urem(index.value, divisor.value))


@_on_indices
def index_min(a: Lanes, b: Lanes) -> Lanes:
    return where(a < b, a, b)


@_on_indices
def index_max(a: Lanes, b: Lanes) -> Lanes:
    return where(a > b, a, b)


def _clamp(index: Lanes, extent: Lanes | int) -> Lanes:
    return index.llvm("smax", 0).llvm("smin", extent - 1)


clamp = _on_indices(_clamp)


@builtin(lambda index, extent: Vector(types.boolean, getattr(index, "width", 1)))
def inside(builder: Any, index: Lanes | int, extent: int) -> Lanes:
    return integers(builder, index).bitcast(types.uint64) < extent


def lane_numbers(builder: Any, width: int) -> Lanes:
    return Lanes(builder, ir.VectorType(INT64, width)(list(range(width))), types.int64)


@builtin(lambda width, count: Vector(types.boolean, width.literal_value))
def lane_mask(builder: Any, width: int, count: Lanes | int) -> Lanes:
    """Return a mask that is true in the first `count` lanes."""
    few = integers(builder, count).llvm("smin", width).astype(types.int32).broadcast(width)
    return lane_numbers(builder, width).astype(types.int32) < few


@builtin(lambda first, width, count: _index_type(width.literal_value))
def lane_positions(builder: Any, first: Lanes, width: int, count: Lanes | int) -> Any:
    """Return `first, first + 1, ...`. Lanes past `count` repeat the last, to stay in bounds."""
    steps = lane_numbers(builder, width).llvm("smin", integers(builder, count, width) - 1)
    return _as_index(integers(builder, first, width) + steps)


@builtin(lambda x, extent, count, scratch: _index_type(x.width))
def checked(builder: Any, x: Lanes, extent: int, count: Lanes | int, scratch: Lanes) -> Any:
    """Clamp a data-dependent index. If it was out of range, set the thread's fault word."""
    index = x.astype(types.int64)
    safe = _clamp(index, extent)
    bad = (safe != index) & lane_mask(builder, index.width, count)
    any_bad = call(builder, f"llvm.vector.reduce.or.v{index.width}i1", ir.IntType(1), bad.value)
    with builder.if_then(any_bad, likely=False):
        builder.store(INT64(1), builder.inttoptr(integer(scratch), INT64.as_pointer()))
    return _as_index(safe)
