"""Reductions that are built from sums and maxima."""

import math

from netcli import ops
from netcli.graph import Node
from netcli.graph.samples import Sample, distinct, nonzero, normal
from netcli.ops.arguments import Axes, as_real, normalise_axes
from netcli.ops.declare import composite
from netcli.ops.promotion import as_float
from netcli.ops.reductions import count, over_axes


def subtract_mean(x: Node, axis: Axes) -> Node:
    return x - ops.mean(x, axis, keepdims=True)


def _subtract_first(x: Node, axes: tuple[int, ...]) -> Node:
    """Subtract the first element along `axes`, so that equal values have exactly zero variance."""
    first = x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]
    return x - ops.stop_gradient(first)


def _root_or_zero(total: Node, power: float) -> Node:
    """Return `total ** (1 / power)`, with a gradient of 0 instead of infinity at 0."""
    safe = ops.where(total == 0, 1, total)
    return ops.where(total == 0, 0, ops.sqrt(safe) if power == 2 else safe ** (1 / power))


def _variance(name: str, x: Node, axis: Axes, correction: float, keepdims: bool) -> Node:
    axes = normalise_axes(name, axis, x.shape)
    freedom = count(name, x, axes) - as_real(name, "the correction", correction)
    squares = ops.square(subtract_mean(_subtract_first(as_float(x), axes), axes))
    return ops.sum(squares, axes, keepdims) / max(freedom, 0)


VARIANCE_SAMPLES = (*over_axes(normal), Sample(normal(4, 3) + 100, axis=0, correction=1))


@composite(samples=VARIANCE_SAMPLES)
def var(x: Node, /, axis: Axes = None, correction: float = 0, keepdims: bool = False) -> Node:
    """The variance, with the divisor `n - correction`. The mean is subtracted before squaring."""
    return _variance("var", x, axis, correction, keepdims)


@composite(samples=VARIANCE_SAMPLES)
def std(x: Node, /, axis: Axes = None, correction: float = 0, keepdims: bool = False) -> Node:
    """The square root of `var`. Its gradient is 0 where all the values are equal."""
    return _root_or_zero(_variance("std", x, axis, correction, keepdims), 2)


@composite(samples=[*over_axes(normal), Sample(normal(4, 2) + 1000, axis=0)])
def logsumexp(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """`log(sum(exp(x)))`, without overflow; minus infinity when every entry is."""
    x, axes = as_float(x), normalise_axes("logsumexp", axis, x.shape)
    if not x.size:
        return ops.log(ops.sum(x, axes, keepdims))
    largest = ops.stop_gradient(ops.max(x, axes, keepdims=True))
    shift = ops.where(ops.isfinite(largest), largest, 0)
    total = ops.log(ops.sum(ops.exp(x - shift), axes, keepdims))
    return total + ops.reshape(shift, total.shape)


@composite(
    samples=[
        Sample(normal(3, 19), axis=-1),
        Sample(nonzero(2, 3), ord=1),
        Sample(nonzero(4, 3), axis=0, ord=3, keepdims=True),
        Sample(distinct(3, 4) + 5, axis=1, ord=math.inf),
    ]
)
def norm(x: Node, /, axis: Axes = None, ord: float = 2, keepdims: bool = False) -> Node:
    """The vector norm `sum(abs(x) ** ord) ** (1 / ord)`, for an `ord` from 1 to infinity.

    Its gradient at the zero vector is 0.
    """
    x, axes = as_float(x), normalise_axes("norm", axis, x.shape)
    ord = as_real("norm", "ord", ord, 1)
    if ord == 1 or not x.size:
        return ops.sum(abs(x), axes, keepdims)
    if ord == math.inf:
        return ops.max(abs(x), axes, keepdims)
    return _root_or_zero(ops.sum(x * x if ord == 2 else abs(x) ** ord, axes, keepdims), ord)
