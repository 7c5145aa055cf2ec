"""Exponentials, logarithms and trigonometry."""

import functools
import math

import numpy as np

from netcli import ops
from netcli.graph.samples import Sample, between, positive
from netcli.ops.arithmetic import SPECIAL, UNARY
from netcli.ops.declare import elementwise

EXTREME = (*SPECIAL, 1e-20, -1e-20, 20.0, -20.0, 88.5, -87.0, 1000.0, -1000.0)
POSITIVE = (Sample(positive(3, 19)), Sample(positive()))
WITHIN_ONE = (Sample(between(-0.8, 0.8, 3, 19)),)

_transcendental = functools.partial(
    elementwise, operands="float", dear=True, samples=UNARY, edges=EXTREME
)

exp = _transcendental(
    name="exp",
    summary="`e` to the power `x`.",
    meaning=np.exp,
    derivative=lambda x, result: result,
    kernel="exp({x})",
)

expm1 = _transcendental(
    name="expm1",
    summary="`exp(x) - 1`, accurate near 0.",
    meaning=np.expm1,
    derivative=lambda x, result: exp(x),
    kernel="expm1({x})",
)

log = _transcendental(
    name="log",
    summary="The natural logarithm: minus infinity at 0, and NaN below.",
    meaning=np.log,
    derivative=lambda x, result: 1 / x,
    kernel="log({x})",
    samples=POSITIVE,
)

log1p = _transcendental(
    name="log1p",
    summary="`log(1 + x)`, accurate near 0.",
    meaning=np.log1p,
    derivative=lambda x, result: 1 / (1 + x),
    kernel="log1p({x})",
    samples=[Sample(between(-0.7, 3, 3, 19))],
)

tanh = _transcendental(
    name="tanh",
    summary="The hyperbolic tangent.",
    meaning=np.tanh,
    derivative=lambda x, result: 1 - result * result,
    kernel="tanh({x})",
)

erf = _transcendental(
    name="erf",
    summary="The error function.",
    meaning=np.vectorize(math.erf, otypes=[float]),
    derivative=lambda x, result: 2 / math.sqrt(math.pi) * exp(-(x * x)),
    kernel="erf({x})",
)

sin = _transcendental(
    name="sin",
    summary="The sine of radians.",
    meaning=np.sin,
    derivative=lambda x, result: cos(x),
    kernel="sin({x})",
)

cos = _transcendental(
    name="cos",
    summary="The cosine of radians.",
    meaning=np.cos,
    derivative=lambda x, result: -sin(x),
    kernel="cos({x})",
)

tan = _transcendental(
    name="tan",
    summary="The tangent of radians.",
    meaning=np.tan,
    derivative=lambda x, result: 1 + result * result,
    kernel="tan({x})",
    samples=[Sample(between(-1.2, 1.2, 3, 19))],
)

asin = _transcendental(
    name="asin",
    summary="The inverse sine; NaN outside -1 to 1.",
    meaning=np.asin,
    derivative=lambda x, result: ops.rsqrt((1 - x) * (1 + x)),
    kernel="asin({x})",
    samples=WITHIN_ONE,
)

acos = _transcendental(
    name="acos",
    summary="The inverse cosine; NaN outside -1 to 1.",
    meaning=np.acos,
    derivative=lambda x, result: -ops.rsqrt((1 - x) * (1 + x)),
    kernel="acos({x})",
    samples=WITHIN_ONE,
)

atan = _transcendental(
    name="atan",
    summary="The inverse tangent.",
    meaning=np.atan,
    derivative=lambda x, result: 1 / (1 + x * x),
    kernel="atan({x})",
)

sinh = _transcendental(
    name="sinh",
    summary="The hyperbolic sine.",
    meaning=np.sinh,
    derivative=lambda x, result: cosh(x),
    kernel="sinh({x})",
)

cosh = _transcendental(
    name="cosh",
    summary="The hyperbolic cosine.",
    meaning=np.cosh,
    derivative=lambda x, result: sinh(x),
    kernel="cosh({x})",
)

log2 = _transcendental(
    name="log2",
    summary="The logarithm to base 2.",
    meaning=np.log2,
    derivative=lambda x, result: 1 / (x * math.log(2)),
    kernel="log2({x})",
    samples=POSITIVE,
)

log10 = _transcendental(
    name="log10",
    summary="The logarithm to base 10.",
    meaning=np.log10,
    derivative=lambda x, result: 1 / (x * math.log(10)),
    kernel="log10({x})",
    samples=POSITIVE,
)
