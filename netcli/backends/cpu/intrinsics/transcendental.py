"""Polynomial `exp`, `log`, `sin`, `cos`, `tanh` and `erf` for float32; else the C library.

They are minimax fits, good to a few units in the last place, and many times faster than
a library call for each lane. Denormals count as zero, as they do everywhere in the runner.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from numba import types

from netcli.backends.cpu.intrinsics.declare import lanewise
from netcli.backends.cpu.intrinsics.vector import Lanes, call, where

# log(2) in two parts: the first has so few bits that its product with an exponent is exact.
LOG_TWO_HIGH = 355 / 512
LOG_TWO_LOW = math.log(2) - LOG_TWO_HIGH
ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, held in its low bits
# Pi in four parts. Below `MAX_ANGLE`, the first three times a number of half turns are exact.
PI_PARTS = (201 / 2**6, 2029 / 2**21, 1297 / 2**33, 5.1266883e-12)
MAX_ANGLE = 10_000

# Polynomial coefficients, from the constant term up.
EXP_TAIL = (0.500000007, 0.16666538, 0.0416662666, 0.00836724692, 0.00139475955)
SIN_TAIL = (-0.166666587, 0.00833304521, -0.00019808044, 2.60227908e-06)
ATANH_TAIL = (0.666667771, 0.399774433, 0.298745997)
# For f(x) / x: a numerator and a denominator in x**2, and the x from which f rounds to 1.
TANH = (
    (1, 0.13382687, 0.00349745739, 2.06358174e-05, 1.33842836e-08),
    (1, 0.467160083, 0.0258843599, 0.000328851687, 7.79024626e-07),
    9.02,
)
ERF = (
    (1.12837917, 0.189879761, 0.0526793403, 0.00374284874, 0.00028433935, 2.05388235e-06),
    (1, 0.5016095, 0.11389148, 0.0149240259, 0.00115693395, 3.8102269e-05),
    3.92,
)


def _from_library(name: str, *arguments: Lanes) -> Lanes:
    x = arguments[0]
    name += "f" if x.dtype == types.float32 else ""
    kind = x.lane(0).type
    lanes = range(x.width)
    return x.with_lanes(
        [call(x.builder, name, kind, *(a.lane(i) for a in arguments)) for i in lanes]
    )


def _library(name: str) -> Any:
    """Return an intrinsic that calls the C function `name` on each lane."""
    return lanewise(lambda *arguments: _from_library(name, *arguments))


def _for_float32(function: Callable[[Lanes], Lanes]) -> Any:
    @functools.wraps(function)
    def either(x: Lanes) -> Lanes:
        return function(x) if x.dtype == types.float32 else _from_library(function.__name__, x)

    return lanewise(either)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total


def _clip(x: Lanes, low: float, high: float) -> Lanes:
    """Clip `x` to `[low, high]`, propagating NaN."""
    x = where(x < low, low, x)
    return where(x > high, high, x)


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """Return an integer `n` and a small `p` such that `exp(x) == 2**n * (1 + p)`."""
    shifted = x.multiply_add(1 / math.log(2), ROUNDER)
    whole = shifted - ROUNDER
    rest = whole.multiply_add(-LOG_TWO_LOW, whole.multiply_add(-LOG_TWO_HIGH, x))
    exponent = shifted.bitcast(types.int32) - x.like(ROUNDER).bitcast(types.int32)
    return exponent, (rest * rest).multiply_add(_polynomial(rest, EXP_TAIL), rest)


def _power_of_two(exponent: Lanes) -> Lanes:
    return ((exponent + 127) << 23).bitcast(types.float32)


@_for_float32
def exp(x: Lanes) -> Lanes:
    exponent, small = _exp_parts(_clip(x, -105, 89))
    half = exponent >> 1  # in two factors, so that the product overflows and underflows properly
    return (small + 1) * _power_of_two(half) * _power_of_two(exponent - half)


@_for_float32
def expm1(x: Lanes) -> Lanes:
    exponent, small = _exp_parts(_clip(x, -20, 89))
    half_scale = _power_of_two(exponent - 1)  # 2**128 overflows float32
    return where(exponent == 0, small, half_scale.multiply_add(small, half_scale - 0.5) * 2)


@_for_float32
def log(x: Lanes) -> Lanes:
    bits = x.bitcast(types.int32)
    exponent = (bits - x.like(math.sqrt(0.5)).bitcast(types.int32)) >> 23
    mantissa = (bits - (exponent << 23)).bitcast(types.float32)  # within a factor √2 of 1
    ratio = (mantissa - 1) / (mantissa + 1)  # log(mantissa) is twice its atanh
    square, whole = ratio * ratio, exponent.astype(types.float32)
    small = (ratio * square).multiply_add(_polynomial(square, ATANH_TAIL), whole * LOG_TWO_LOW)
    result = whole.multiply_add(LOG_TWO_HIGH, ratio.multiply_add(2, small))
    edge = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, edge)


@_for_float32
def log1p(x: Lanes) -> Lanes:
    """Compute `log(1 + x)`, with a ratio that cancels the rounding error of `1 + x`."""
    rounded = 1 + x
    return where((rounded == 1) | (x == math.inf), x, log(rounded) * (x / (rounded - 1)))


def _sinusoid(name: str, x: Lanes, phase: float) -> Lanes:
    """Compute `sin(x + phase * pi)`. A vector with a huge angle also calls the function `name`."""
    shifted = x.multiply_add(1 / math.pi, phase) + ROUNDER
    half_turns, rest = shifted - ROUNDER - phase, x
    for part in PI_PARTS:
        rest = half_turns.multiply_add(-part, rest)
    square = rest * rest
    value = rest * square.multiply_add(_polynomial(square, SIN_TAIL), 1)
    sign = shifted.bitcast(types.int32) << 31  # of an odd number of half turns
    usual = (value.bitcast(types.int32) ^ sign).bitcast(types.float32)

    builder, is_huge = x.builder, abs(x) > MAX_ANGLE
    before = builder.block
    with builder.if_then(is_huge.any().value, likely=False):
        exact, branch = where(is_huge, _from_library(name, x), usual), builder.block
    result = builder.phi(x.value.type)
    result.add_incoming(usual.value, before)
    result.add_incoming(exact.value, branch)
    return x.with_value(result)


@_for_float32
def sin(x: Lanes) -> Lanes:
    return where(x == 0, x, _sinusoid("sin", x, 0))  # which would lose the sign of zero


@_for_float32
def cos(x: Lanes) -> Lanes:
    return _sinusoid("cos", x, 0.5)


def _saturating(x: Lanes, above: Sequence[float], below: Sequence[float], limit: float) -> Lanes:
    """Evaluate an odd rational function that is within ±1, and exactly ±1 from `limit` on."""
    size, square = abs(x), x * x
    ratio = size * (_polynomial(square, above) / _polynomial(square, below))
    return where((size >= limit) | (ratio > 1), 1, ratio).llvm("copysign", x)


@_for_float32
def tanh(x: Lanes) -> Lanes:
    return _saturating(x, *TANH)


@_for_float32
def erf(x: Lanes) -> Lanes:
    return _saturating(x, *ERF)


@lanewise
def pow(a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return _from_library("pow", a, b)
    result, square, exponent = a.like(1), a, abs(b)
    for bit in range(a.dtype.bitwidth - 1):
        result = where(((exponent >> bit) & 1) == 1, result * square, result)
        square = square * square
    return where((b < 0) & (abs(a) != 1), 0, result)


tan, asin, acos, atan = map(_library, ("tan", "asin", "acos", "atan"))
sinh, cosh, log2, log10 = map(_library, ("sinh", "cosh", "log2", "log10"))
