"""Polynomial `exp`, `log`, `sin`, `cos`, `tanh` and, for float32, `erf`; else the C library.

They are good to a few units in the last place, and many times faster than a library call
for each lane. Denormals count as zero, as they do everywhere in the runner.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from netcli.backends.cpu.intrinsics.declare import lanewise
from netcli.backends.cpu.intrinsics.vector import Lanes, call, where


class _Format(NamedTuple):
    """The constants for one kind of float. Polynomials are listed from the constant term up."""

    integer: Any  # of the same size
    digits: int  # after the binary point
    log_two: tuple[float, float]  # the first part times any exponent is exact
    pi: tuple[float, ...]  # likewise, times a count of half turns below `max_angle`
    max_angle: float
    exp_tail: Sequence[float]
    sin_tail: Sequence[float]
    atanh_tail: Sequence[float]

    @property
    def rounder(self) -> float:
        """Adding this rounds to a whole number, which is then in the low bits."""
        return 1.5 * 2.0**self.digits


FORMATS = {
    types.float32: _Format(  # minimax fits
        integer=types.int32,
        digits=23,
        log_two=(355 / 512, math.log(2) - 355 / 512),
        pi=(201 / 2**6, 2029 / 2**21, 1297 / 2**33, 5.1266883e-12),
        max_angle=10_000,
        exp_tail=(0.500000007, 0.16666538, 0.0416662666, 0.00836724692, 0.00139475955),
        sin_tail=(-0.166666587, 0.00833304521, -0.00019808044, 2.60227908e-06),
        atanh_tail=(0.666667771, 0.399774433, 0.298745997),
    ),
    types.float64: _Format(  # Taylor series
        integer=types.int64,
        digits=52,
        log_two=(2977044472 / 2**32, -4.2009150726810846e-11),
        pi=(843314857 / 2**28, -501838813 / 2**58, 320018826 / 2**88, 5.807711947958721e-28),
        max_angle=1_000_000,
        exp_tail=[1 / math.factorial(n) for n in range(2, 14)],
        sin_tail=[(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11)],
        atanh_tail=[2 / (2 * n + 1) for n in range(1, 11)],
    ),
}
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
    """Return `n`, shifted to an exponent's place, and a small `p`: `exp(x) == 2**n * (1 + p)`."""
    kind = FORMATS[x.dtype]
    shifted = x.multiply_add(1 / math.log(2), kind.rounder)
    whole, (high, low) = shifted - kind.rounder, kind.log_two
    rest = whole.multiply_add(-low, whole.multiply_add(-high, x))
    exponent = shifted.bitcast(kind.integer) << kind.digits
    return exponent, (rest * rest).multiply_add(_polynomial(rest, kind.exp_tail), rest)


def _exp_range(x: Lanes) -> tuple[float, float]:
    """Return the least and the greatest `x` whose exponential is a normal number."""
    limits = np.finfo(x.dtype.name)
    low, high = (limits.dtype.type(math.log(end)) for end in (limits.tiny, limits.max))
    return float(np.nextafter(low, high)), float(np.nextafter(high, low))


@lanewise
def exp(x: Lanes) -> Lanes:
    (exponent, small), (low, high) = _exp_parts(x), _exp_range(x)
    power = ((small + 1).bitcast(exponent.dtype) + exponent).bitcast(x.dtype)
    return where(x <= high, where(x < low, 0, power), x + math.inf)  # which keeps a NaN


@lanewise
def expm1(x: Lanes) -> Lanes:
    exponent, small = _exp_parts(_clip(x, -40, math.ceil(_exp_range(x)[1])))
    half_scale = (x.like(0.5).bitcast(exponent.dtype) + exponent).bitcast(x.dtype)  # no overflow
    return where(exponent == 0, small, half_scale.multiply_add(small, half_scale - 0.5) * 2)


@lanewise
def log(x: Lanes) -> Lanes:
    kind = FORMATS[x.dtype]
    bits, (high, low) = x.bitcast(kind.integer), kind.log_two
    exponent = (bits - x.like(math.sqrt(0.5)).bitcast(kind.integer)) >> kind.digits
    mantissa = (bits - (exponent << kind.digits)).bitcast(x.dtype)  # within a factor √2 of 1
    ratio = (mantissa - 1) / (mantissa + 1)  # log(mantissa) is twice its atanh
    square, whole = ratio * ratio, exponent.astype(types.int32).astype(x.dtype)
    small = (ratio * square).multiply_add(_polynomial(square, kind.atanh_tail), whole * low)
    result = whole.multiply_add(high, ratio.multiply_add(2, small))
    edge = where(x == 0, x.like(-math.inf), where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, edge)


@lanewise
def log1p(x: Lanes) -> Lanes:
    """Compute `log(1 + x)`, with a ratio that cancels the rounding error of `1 + x`."""
    rounded = 1 + x
    return where((rounded == 1) | (x == math.inf), x, log(rounded) * (x / (rounded - 1)))


def _sinusoid(name: str, x: Lanes, phase: float) -> Lanes:
    """Compute `sin(x + phase * pi)`. A vector with a huge angle also calls the function `name`."""
    kind = FORMATS[x.dtype]
    shifted = x.multiply_add(1 / math.pi, phase) + kind.rounder
    half_turns, rest = shifted - kind.rounder - phase, x
    for part in kind.pi:
        rest = half_turns.multiply_add(-part, rest)
    square = rest * rest
    value = rest * square.multiply_add(_polynomial(square, kind.sin_tail), 1)
    sign = shifted.bitcast(kind.integer) << (x.dtype.bitwidth - 1)  # of an odd count of half turns
    usual = (value.bitcast(kind.integer) ^ sign).bitcast(x.dtype)

    builder, is_huge = x.builder, abs(x) > kind.max_angle
    before = builder.block
    with builder.if_then(is_huge.any().value, likely=False):
        exact, branch = where(is_huge, _from_library(name, x), usual), builder.block
    result = builder.phi(x.value.type)
    result.add_incoming(usual.value, before)
    result.add_incoming(exact.value, branch)
    return x.with_value(result)


@lanewise
def sin(x: Lanes) -> Lanes:
    return where(x == 0, x, _sinusoid("sin", x, 0))  # which would lose the sign of zero


@lanewise
def cos(x: Lanes) -> Lanes:
    return _sinusoid("cos", x, 0.5)


@lanewise
def tan(x: Lanes) -> Lanes:
    return sin(x) / cos(x)


def _saturating(x: Lanes, above: Sequence[float], below: Sequence[float], limit: float) -> Lanes:
    """Evaluate an odd rational function that is within ±1, and exactly ±1 from `limit` on."""
    size, square = abs(x), x * x
    ratio = size * (_polynomial(square, above) / _polynomial(square, below))
    return where((size >= limit) | (ratio > 1), 1, ratio).llvm("copysign", x)


@lanewise
def tanh(x: Lanes) -> Lanes:
    if x.dtype == types.float32:
        return _saturating(x, *TANH)
    less_one = expm1(_clip(2 * abs(x), 0, 80))
    return (less_one / (less_one + 2)).llvm("copysign", x)


@lanewise
def erf(x: Lanes) -> Lanes:
    return _saturating(x, *ERF) if x.dtype == types.float32 else _from_library("erf", x)


@lanewise
def pow(a: Lanes, b: Lanes) -> Lanes:
    if a.is_float:
        return _from_library("pow", a, b)
    result, square, exponent = a.like(1), a, abs(b)
    for bit in range(a.dtype.bitwidth - 1):
        result = where(((exponent >> bit) & 1) == 1, result * square, result)
        square = square * square
    return where((b < 0) & (abs(a) != 1), 0, result)


asin, acos, atan = map(_library, ("asin", "acos", "atan"))
sinh, cosh, log2, log10 = map(_library, ("sinh", "cosh", "log2", "log10"))
