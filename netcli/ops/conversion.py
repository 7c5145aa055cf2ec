"""Casts, and identity ops that affect only gradients or rewrites."""

from typing import Any

import numpy as np

from netcli.graph import Array, DType, Node, constant, uniform
from netcli.graph.forms import Elementwise
from netcli.graph.leaves import as_dtype
from netcli.graph.samples import Sample, integers, normal
from netcli.ops.arithmetic import UNARY
from netcli.ops.declare import composite, elementwise, primitive


def _astype_reference(x: Array, dtype: DType) -> Array:
    """Cast, saturating a float that overflows an integer type. NumPy leaves that undefined."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    inside = np.where((x >= limits.min) & (x < limits.max + 1.0), x, 0).astype(dtype)
    return np.select(
        [x < limits.min, x >= limits.max + 1.0], np.array([limits.min, limits.max], dtype), inside
    )


@primitive(
    reference=_astype_reference,
    form=Elementwise("convert({0}, {dtype})"),
    pullback=lambda cotangent, result, x, dtype: [astype(cotangent, x.dtype)],
    samples=[
        Sample(normal(3, 19), "float64"),
        Sample(normal(3, 19), "int32"),
        Sample(integers(-2, 3, 3, 19), "bool"),
    ],
)
def astype(x: Any, /, dtype: Any) -> Node:
    """`x` cast to `dtype`. The gradient passes only between floats.

    A float cast to an integer is truncated and clamped to that type's range; NaN becomes 0.
    """
    dtype = as_dtype(dtype)
    if not isinstance(x, Node):  # cast now, or a Python float would be rounded to float32 first
        return constant(_astype_reference(np.asarray(x), dtype))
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
    reference=lambda x, tag: x,
    form=Elementwise("{0}"),
    pullback=lambda cotangent, result, x, tag: [cotangent],
)
def _opaque(x: Node, /, tag: object = None) -> Node:
    """An identity that rewrite rules cannot see through. Each `tag` gives a different node."""
    return Node.of(_opaque, [x], x.shape, x.dtype, tag=tag)


opaque = _opaque


def distinct(x: Node) -> Node:
    """Return `x` as a unique node, so that a gradient for it ignores other uses of `x`."""
    return _opaque(x, object())


stop_gradient = elementwise(
    name="stop_gradient",
    summary="`x` unchanged, but a constant to gradients of every order.",
    meaning=lambda x: x,
    kernel="{x}",
    operands="any",
    samples=UNARY[:1],
)
