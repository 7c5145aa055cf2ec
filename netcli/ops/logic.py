"""Comparison, logic and selection."""

import functools

import numpy as np

from netcli import ops
from netcli.graph import Node, constant
from netcli.graph.forms import Elementwise
from netcli.graph.samples import Sample, booleans, integers, normal
from netcli.ops.arithmetic import BINARY, INTEGERS, SPECIAL, UNARY
from netcli.ops.declare import composite, elementwise, primitive
from netcli.ops.promotion import broadcast, promote
from netcli.ops.signatures import Unpromoted

_comparison = functools.partial(
    elementwise, operands="any", result=bool, samples=[BINARY[1], INTEGERS], edges=SPECIAL
)

equal = _comparison(
    name="equal", summary="`a == b`. NaN equals nothing.", meaning=np.equal, kernel="{a} == {b}"
)
not_equal = _comparison(
    name="not_equal",
    summary="`a != b`, which holds where either is NaN.",
    meaning=np.not_equal,
    kernel="{a} != {b}",
)
greater = _comparison(name="greater", summary="`a > b`.", meaning=np.greater, kernel="{a} > {b}")
greater_equal = _comparison(
    name="greater_equal", summary="`a >= b`.", meaning=np.greater_equal, kernel="{a} >= {b}"
)
less = _comparison(name="less", summary="`a < b`.", meaning=np.less, kernel="{a} < {b}")
less_equal = _comparison(
    name="less_equal", summary="`a <= b`.", meaning=np.less_equal, kernel="{a} <= {b}"
)

_connective = functools.partial(
    elementwise, operands="bool", samples=[Sample(booleans(3, 19), booleans(19)), INTEGERS]
)

logical_and = _connective(
    name="logical_and",
    summary="Whether both are non-zero.",
    meaning=np.logical_and,
    kernel="{a} & {b}",
)
logical_or = _connective(
    name="logical_or",
    summary="Whether either is non-zero.",
    meaning=np.logical_or,
    kernel="{a} | {b}",
)
logical_not = _connective(
    name="logical_not",
    summary="Whether `x` is zero.",
    meaning=np.logical_not,
    kernel="~{x}",
    samples=[Sample(booleans(3, 19))],
    edges=SPECIAL,
)


@primitive(
    reference=np.where,
    form=Elementwise("where({0}, {1}, {2})"),
    pullback=lambda cotangent, result, condition, a, b: (
        None,
        where(condition, cotangent, 0),
        where(condition, 0, cotangent),
    ),
    samples=[
        Sample(booleans(3, 19), normal(3, 19), normal(3, 19)),
        Sample(booleans(4, 1), normal(5), 2),
    ],
)
def where(condition: Unpromoted, a: Node, b: Node, /) -> Node:
    """`a` where the condition holds, else `b`. Gradients are selected too, never multiplied."""
    inputs = broadcast("where", [ops.astype(condition, bool), *promote([a, b])])
    return Node.of(where, inputs, inputs[1].shape, inputs[1].dtype)


@composite(samples=UNARY[:1], edges=SPECIAL, differentiable=False)
def isnan(x: Node, /) -> Node:
    """Whether `x` is NaN."""
    return x != x


@composite(samples=UNARY[:1], edges=SPECIAL, differentiable=False)
def isfinite(x: Node, /) -> Node:
    """Whether `x` is neither NaN nor infinite."""
    return abs(x) < np.inf


@composite(
    samples=[INTEGERS, BINARY[1], Sample(integers(0, 1, 4), [0, 0, 0, 0])], differentiable=False
)
def array_equal(a: Node, b: Node, /) -> Node:
    """One bool: whether the shapes and all the elements are equal."""
    return ops.all(a == b) if a.shape == b.shape else constant(False)
