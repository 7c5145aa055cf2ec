"""Rounding ops. Integer inputs keep their dtype."""

import functools

import numpy as np

from netcli.graph import Node
from netcli.graph.samples import Sample, between, integers, normal
from netcli.ops.arithmetic import SPECIAL
from netcli.ops.declare import composite, elementwise

HALVES = (*SPECIAL, 0.5, -0.5, 1.5, 0.49999997, 8388607.5, 1e20)

_rounding = functools.partial(
    elementwise, samples=[Sample(normal(3, 19)), Sample(integers(-3, 4, 5))], edges=HALVES
)

sign = _rounding(
    name="sign",
    summary="-1, 0 or 1. NaN propagates.",
    meaning=np.sign,
    kernel="where({x} > 0, 1, where({x} < 0, -1, {x}))",
)
ceil = _rounding(name="ceil", summary="Round up.", meaning=np.ceil, kernel="ceil({x})")
floor = _rounding(name="floor", summary="Round down.", meaning=np.floor, kernel="floor({x})")
trunc = _rounding(name="trunc", summary="Round towards 0.", meaning=np.trunc, kernel="trunc({x})")
round = _rounding(
    name="round",
    summary="Round to the nearest integer, with halves going to the even one.",
    meaning=np.round,
    kernel="rint({x})",
)


@composite(samples=[Sample(between(1.1, 1.9, 3, 19)), Sample(between(-2.9, -2.1, 5))], edges=HALVES)
def frac(x: Node, /) -> Node:
    """`x - trunc(x)`, which has the sign of `x` and a gradient of 1."""
    return x - trunc(x)
