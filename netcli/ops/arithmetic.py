"""Elementwise arithmetic."""

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, uniform
from netcli.graph.samples import Sample, between, integers, nonzero, normal, positive
from netcli.ops.declare import composite, elementwise
from netcli.ops.promotion import as_float, common_shape

SPECIAL = (0.0, -0.0, 1.0, -1.0, 2.5, -2.5, np.inf, -np.inf, np.nan)
UNARY = (Sample(normal(3, 19)), Sample(normal()))
BINARY = (Sample(normal(3, 19), normal(3, 19)), Sample(normal(4, 1), normal(5)))
INTEGERS = Sample(integers(-9, 9, 3, 19), integers(-3, 4, 3, 19))

add = elementwise(
    name="add",
    summary="The sum of two or more arrays.",
    associative=True,
    meaning=np.add,
    derivative=lambda a, b, result: (1, 1),
    kernel="{a} + {b}",
    samples=[*BINARY, INTEGERS],
    edges=SPECIAL,
)

subtract = elementwise(
    name="subtract",
    summary="The difference `a - b`.",
    meaning=np.subtract,
    derivative=lambda a, b, result: (1, -1),
    kernel="{a} - {b}",
    samples=BINARY,
    edges=SPECIAL,
)

multiply = elementwise(
    name="multiply",
    summary="The product of two or more arrays, element by element.",
    associative=True,
    meaning=np.multiply,
    derivative=lambda a, b, result: (b, a),
    kernel="{a} * {b}",
    samples=[*BINARY, INTEGERS],
    edges=SPECIAL,
)

divide = elementwise(
    name="divide",
    summary="The quotient `a / b`, always a float. Division by 0 gives an infinity or NaN.",
    meaning=np.divide,
    derivative=lambda a, b, result: (1 / b, -result / b),
    kernel="{a} / {b}",
    operands="float",
    dear=True,
    samples=[Sample(normal(3, 19), nonzero(3, 19)), Sample(normal(4, 1), nonzero(5))],
    edges=SPECIAL,
)

floor_divide = elementwise(
    name="floor_divide",
    summary="`a / b`, rounded towards minus infinity. An integer divided by 0 gives 0.",
    meaning=np.floor_divide,
    kernel="floor_divide({a}, {b})",
    dear=True,
    samples=[Sample(normal(3, 19), nonzero(3, 19)), INTEGERS],
    edges=SPECIAL,
)

remainder = elementwise(
    name="remainder",
    summary="`a - b * floor_divide(a, b)`, which has the sign of `b`. An integer modulo 0 gives 0.",
    meaning=np.remainder,
    derivative=lambda a, b, result: (1, -floor_divide(a, b)),
    kernel="remainder({a}, {b})",
    dear=True,
    samples=[Sample(between(4.4, 5.6, 3, 19), between(-2.1, -1.9, 3, 19)), INTEGERS],
    edges=SPECIAL,
)


def _pow_reference(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(np.power(a, b))
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.abs(b)))


def _pow_derivatives(a: Node, b: Node, result: Node) -> tuple[Node, Node]:
    # Guard the arguments, not the results, so that higher derivatives never compute 0 * inf.
    if b.op is uniform:  # keep the exponent constant, so that it compiles to products
        fixed = b.attributes["value"]
        by_base = fixed * pow(a, fixed - 1) if fixed else b
    else:
        by_base = b * pow(a, ops.where((b == 0) & ~ops.isfinite(1 / a), 0, b - 1))
    return by_base, result * ops.log(ops.where((a == 0) & (b >= 0), 1, a))


pow = elementwise(
    name="pow",
    summary="`a ** b`, where `0 ** 0` is 1. An integer to a negative power is rounded towards 0.",
    meaning=_pow_reference,
    derivative=_pow_derivatives,
    kernel="pow({a}, {b})",
    dear=True,
    samples=[
        Sample(positive(3, 19), normal(3, 19)),
        Sample(nonzero(5), 3),
        Sample(integers(-9, 9, 3, 19), integers(-2, 9, 19)),
    ],
    edges=SPECIAL,
)


def _extremum_derivative(wins: Node, ties: Node, like: Node) -> Node:
    return ops.where(ties, 0.5, ops.astype(wins, like.dtype))


NO_TIES = (Sample(nonzero(3, 19), between(-0.1, 0.1, 3, 19)), Sample(nonzero(5), 0))

maximum = elementwise(
    name="maximum",
    summary="The larger, or NaN if either is. A tie gives each half the gradient.",
    meaning=np.maximum,
    derivative=lambda a, b, result: (
        _extremum_derivative(a > b, a == b, a),
        _extremum_derivative(b > a, a == b, b),
    ),
    kernel="maximum({a}, {b})",
    operands="any",
    samples=NO_TIES,
    edges=SPECIAL,
)

minimum = elementwise(
    name="minimum",
    summary="The smaller, or NaN if either is. A tie gives each half the gradient.",
    meaning=np.minimum,
    derivative=lambda a, b, result: (
        _extremum_derivative(a < b, a == b, a),
        _extremum_derivative(b < a, a == b, b),
    ),
    kernel="minimum({a}, {b})",
    operands="any",
    samples=NO_TIES,
    edges=SPECIAL,
)

negative = elementwise(
    name="negative",
    summary="`-x`.",
    meaning=np.negative,
    derivative=lambda x, result: -1,
    kernel="-{x}",
    samples=UNARY,
    edges=SPECIAL,
)

abs = elementwise(
    name="abs",
    summary="The magnitude. Its gradient at 0 is 0.",
    meaning=np.abs,
    derivative=lambda x, result: ops.sign(x),
    kernel="absolute({x})",
    samples=[Sample(nonzero(3, 19))],
    edges=SPECIAL,
)

sqrt = elementwise(
    name="sqrt",
    summary="The square root: NaN below 0, and with an infinite gradient at 0.",
    meaning=np.sqrt,
    derivative=lambda x, result: 0.5 / result,
    kernel="sqrt({x})",
    operands="float",
    dear=True,
    samples=[Sample(positive(3, 19))],
    edges=SPECIAL,
)


@composite(
    samples=[Sample(normal(3, 19), nonzero(19)), Sample(normal(3), [2, 0, -1])], edges=SPECIAL
)
def divide_no_nan(a: Node, b: Node, /) -> Node:
    """`a / b`, except that the value and both gradients are 0 where `b` is 0."""
    common_shape("divide_no_nan", a.shape, b.shape)
    return ops.where(b == 0, 0, a) / ops.where(b == 0, 1, b)


@composite(samples=BINARY)
def squared_difference(a: Node, b: Node, /) -> Node:
    """`(a - b) ** 2`."""
    common_shape("squared_difference", a.shape, b.shape)
    return square(a - b)


@composite(
    samples=[
        Sample(nonzero(3, 19), -0.1, 0.1),
        Sample(nonzero(4, 5), min=between(-0.1, 0.1, 5)),
        Sample(nonzero(5), max=between(-0.1, 0.1)),
    ]
)
def clip(x: Node, /, min: Node | None = None, max: Node | None = None) -> Node:
    """`x` clamped to `[min, max]`. NaN propagates, and on a bound the gradient goes to `x`."""
    common_shape("clip", *(each.shape for each in (x, min, max) if each is not None))
    if min is not None:
        x = ops.where((x < min) | ops.isnan(min), min, x)
    return x if max is None else ops.where((x > max) | ops.isnan(max), max, x)


@composite(samples=[Sample(nonzero(3, 19))], edges=SPECIAL)
def reciprocal(x: Node, /) -> Node:
    """`1 / x`, always a float."""
    return 1 / as_float(x)


@composite(samples=UNARY)
def square(x: Node, /) -> Node:
    """`x ** 2`."""
    return x * x


@composite(samples=UNARY)
def cube(x: Node, /) -> Node:
    """`x ** 3`."""
    return x * x * x


rsqrt = elementwise(
    name="rsqrt",
    summary="`1 / sqrt(x)`, to full precision.",
    meaning=lambda x: 1 / np.sqrt(x),
    derivative=lambda x, result: -0.5 * result * result * result,
    kernel="1 / sqrt({x})",
    operands="float",
    dear=True,
    samples=[Sample(positive(3, 19))],
    edges=SPECIAL,
)
