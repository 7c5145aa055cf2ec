"""Index arithmetic, on scalars or lane by lane."""

from typing import Any

from numba import types

from netcli.backends.cpu.intrinsics.declare import builtin, integer, integers
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes, int32_vector

Index = Lanes | int


def quotient(index: Index, divisor: Index) -> Lanes:
    index = integers(index)
    return index.with_value(index.builder.udiv(*index.paired(divisor)))


def modulo(index: Index, divisor: Index) -> Lanes:
    index = integers(index)
    return index.with_value(index.builder.urem(*index.paired(divisor)))


def index_min(a: Index, b: Index) -> Lanes:
    return integers(a).llvm("smin", b)


def index_max(a: Index, b: Index) -> Lanes:
    return integers(a).llvm("smax", b)


def clamp(index: Index, extent: Index) -> Lanes:
    return index_min(index_max(index, 0), extent - 1)


def inside(index: Index, extent: int) -> Lanes:
    return integers(index).bitcast(types.uint64) < extent


@builtin
def lane_numbers(builder: Any, width: int) -> Lanes:
    """Return 0, 1, 2... as int32."""
    return Lanes(builder, int32_vector(*range(max(width, 2))), types.int32).shuffle(range(width))


def lane_mask(width: int, count: Index) -> Lanes:
    """Return a mask that is true in the first `count` lanes."""
    mask: Lanes = lane_numbers(width) < index_min(count, width)
    return mask


def lane_positions(first: Index, width: int, count: Index) -> Lanes:
    """Return `first, first + 1, ...`. Lanes past `count` repeat the last, to stay in bounds."""
    return integers(first, width) + index_min(lane_numbers(width), count - 1)


@builtin
def checked(builder: Any, x: Lanes, extent: int, count: Index, scratch: Lanes) -> Lanes:
    """Clamp a data-dependent index. If it was out of range, set the thread's fault word."""
    safe = clamp(x, extent)
    is_bad = (safe != x) & lane_mask(x.width, count)
    with builder.if_then(is_bad.any().value, likely=False):
        builder.store(INT64(1), builder.inttoptr(integer(scratch), INT64.as_pointer()))
    return safe
