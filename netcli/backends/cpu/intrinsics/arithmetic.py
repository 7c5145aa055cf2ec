"""Exact functions on vectors, with NumPy's results."""

from typing import Any

from numba import types

from netcli.backends.cpu.intrinsics import vector
from netcli.backends.cpu.intrinsics.declare import builtin, lanewise
from netcli.backends.cpu.intrinsics.vector import Lanes

where = lanewise(vector.where, conditions=1)


@builtin
def convert(builder: Any, x: Lanes | float, dtype: Any) -> Lanes:
    return x.astype(dtype) if isinstance(x, Lanes) else vector.constant(builder, x, dtype)


def widen(x: Lanes, width: int) -> Lanes:
    return x.broadcast(width)


def low_half(x: Lanes) -> Lanes:
    return x.shuffle(range(x.width // 2))


def high_half(x: Lanes) -> Lanes:
    return x.shuffle(range(x.width // 2, x.width))


@lanewise
def maximum(a: Lanes, b: Lanes) -> Lanes:
    return vector.where(a != a, a, vector.where(a > b, a, b))  # propagates a NaN in either


@lanewise
def minimum(a: Lanes, b: Lanes) -> Lanes:
    return vector.where(a != a, a, vector.where(a < b, a, b))


@lanewise
def absolute(x: Lanes) -> Lanes:
    return abs(x)


@lanewise
def sqrt(x: Lanes) -> Lanes:
    return x.llvm("sqrt")


def _divide(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """Return the floored quotient and the matching remainder, as `divmod` does."""
    # An integer division traps at 0, and at -1 where it overflows.
    divisor = b if a.is_float else vector.where((b == 0) | (b == -1), 1, b)
    rest = a % divisor
    whole = (a - rest) / divisor
    overshot = (rest != 0) & ((rest < 0) != (b < 0))
    whole, rest = vector.where(overshot, whole - 1, whole), vector.where(overshot, rest + b, rest)
    if a.is_float:
        return vector.where(b == 0, a / b, whole.llvm("rint")), rest
    return vector.where(divisor == b, whole, a * b), rest


@lanewise
def floor_divide(a: Lanes, b: Lanes) -> Lanes:
    return _divide(a, b)[0]


@lanewise
def remainder(a: Lanes, b: Lanes) -> Lanes:
    return _divide(a, b)[1]


@lanewise
def split_mix(key: Lanes, counter: Lanes) -> Lanes:
    bits = (counter + 1).bitcast(types.uint64) * 0x9E3779B97F4A7C15 + key
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return (bits ^ (bits >> 31)).bitcast(types.int64)


@lanewise
def top_bits(bits: Lanes, count: Lanes) -> Lanes:
    return (bits.bitcast(types.uint64) >> (64 - count)).bitcast(types.int64)


def _rounding(name: str) -> Any:
    return lanewise(lambda x: x.llvm(name) if x.is_float else x)


ceil, floor, trunc, rint = map(_rounding, ("ceil", "floor", "trunc", "rint"))
