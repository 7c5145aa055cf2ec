"""Exponentials, logarithms and their kin."""

import functools
import math

import numpy as np

from netcli.graph.samples import Sample, between, positive
from netcli.ops.arithmetic import SPECIAL, UNARY
from netcli.ops.declare import elementwise

EXTREME = (*SPECIAL, 1e-20, -1e-20, 20.0, -20.0, 88.5, -87.0, 1000.0, -1000.0)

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
    samples=[Sample(positive(3, 19)), Sample(positive())],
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
