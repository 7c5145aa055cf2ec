"""Ops that keep the value, and change its dtype or its gradient."""

from typing import Any

import numpy as np

from netcli.graph import Node, constant, uniform
from netcli.graph.forms import Elementwise
from netcli.graph.leaves import supported
from netcli.graph.samples import Sample, integers, normal
from netcli.ops.arithmetic import UNARY
from netcli.ops.declare import composite, elementwise, primitive


@primitive(
    meaning=lambda x, dtype: x.astype(dtype),
    form=Elementwise("convert({0}, {dtype})"),
    pullback=lambda cotangent, result, x, dtype: [astype(cotangent, x.dtype)],
    samples=[
        Sample(normal(3, 19), "float64"),
        Sample(normal(3, 19), "int32"),
        Sample(integers(-2, 3, 3, 19), "bool"),
    ],
)
def astype(x: Any, /, dtype: Any) -> Node:
    """Convert, rounding towards 0 to reach an integer. Gradient passes only between floats."""
    dtype = supported(dtype)
    if not isinstance(x, Node):  # at once, or Python's floats would pass through float32
        return constant(np.asarray(x).astype(dtype))
    if dtype == x.dtype:
        return x
    if x.op is uniform and (dtype.kind == "f" or x.dtype.kind == "b"):
        return uniform(x.attributes["value"], x.shape, dtype)
    return Node.of(astype, [x], x.shape, dtype, dtype=dtype)


@composite(samples=UNARY[:1])
def identity(x: Node, /) -> Node:
    """`x` unchanged."""
    return x


@primitive(
    meaning=lambda x, tag: x,
    form=Elementwise("{0}"),
    pullback=lambda cotangent, result, x, tag: [cotangent],
)
def _opaque(x: Node, /, tag: int) -> Node:
    """`x` unchanged, as a node of its own for each `tag`, which no rule looks through."""
    return Node.of(_opaque, [x], x.shape, x.dtype, tag=tag)


opaque = _opaque

stop_gradient = elementwise(
    name="stop_gradient",
    summary="`x` unchanged, but a constant to gradients of every order.",
    meaning=lambda x: x,
    kernel="{x}",
    operands="any",
    samples=UNARY[:1],
)
