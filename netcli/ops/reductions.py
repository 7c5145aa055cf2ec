"""Reductions over axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import DType, Node, Op, ShapeError
from netcli.graph.forms import Reduction
from netcli.graph.op import Pullback
from netcli.graph.samples import Draw, Sample, booleans, distinct, near_one, normal
from netcli.ops.arguments import Axes, normalise_axes
from netcli.ops.arithmetic import add, maximum, minimum, multiply
from netcli.ops.declare import composite, primitive
from netcli.ops.promotion import as_float, promote


def over_axes(draw: Callable[..., Draw]) -> list[Sample]:
    """Return samples that reduce over the last axis, over leading axes, and over all axes."""
    return [
        Sample(draw(3, 19), axis=-1),
        Sample(draw(3, 4, 5), axis=(0, 1), keepdims=True),
        Sample(draw(2, 3)),
    ]


def reduction(
    ufunc: np.ufunc, combine: Op[Node], identity: Callable[[DType], Any], pullback: Pullback
) -> Op[Node]:
    """Declare a primitive that reduces `x` over `axes`, keeping them with length 1."""

    def rule(x: Node, /, axes: tuple[int, ...]) -> Node:
        axes = tuple(sorted(axis for axis in axes if x.shape[axis] != 1))
        shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
        return Node.of(op, [x], shape, x.dtype, axes=axes) if axes else x

    rule.__name__ = f"_reduce_{ufunc.__name__}"
    op = primitive(
        reference=lambda x, axes: ufunc.reduce(x, axes, keepdims=True, initial=identity(x.dtype)),
        form=Reduction(combine, identity),
        pullback=pullback,
    )(rule)
    return op


def reduce(name: str, op: Op[Node], x: Node, axis: Axes, keepdims: bool) -> Node:
    """Apply the reduction `op`, with NumPy's arguments."""
    axes = normalise_axes(name, axis, x.shape)
    result = op(x, axes)
    kept = [length for axis, length in enumerate(x.shape) if axis not in axes]
    return result if keepdims else ops.reshape(result, kept)


def _limit(dtype: DType, sign: int) -> Any:
    if dtype.kind in "fb":
        return sign * math.inf if dtype.kind == "f" else sign > 0
    return np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min


def _extremum_vjp(cotangent: Node, result: Node, x: Node, axes: tuple[int, ...]) -> list[Node]:
    chosen = x == result
    return [ops.where(chosen, cotangent / _sum(ops.astype(chosen, x.dtype), axes), 0)]


def _prod_vjp(cotangent: Node, result: Node, x: Node, axes: tuple[int, ...]) -> list[Node]:
    """Multiply the other elements, one axis at a time. With no division, it is correct at zeros."""
    axis = axes[-1]
    if len(axes) > 1:
        inner = _prod(x, (axis,))
        (cotangent,) = _prod_vjp(cotangent, result, inner, axes[:-1])
    before, after = (ops.cumprod(x, axis, True, reverse) for reverse in (False, True))
    return [cotangent * before * after]


_prod = reduction(np.multiply, multiply, lambda dtype: 1, _prod_vjp)
_sum = reduction(
    np.add,
    add,
    lambda dtype: 0,
    lambda cotangent, result, x, axes: [ops.broadcast_to(cotangent, x.shape)],
)
_max = reduction(np.maximum, maximum, lambda dtype: _limit(dtype, -1), _extremum_vjp)
_min = reduction(np.minimum, minimum, lambda dtype: _limit(dtype, 1), _extremum_vjp)


def count(name: str, x: Node, axis: Axes) -> int:
    """Return how many elements a reduction over `axis` combines into each result."""
    return math.prod(x.shape[axis] for axis in normalise_axes(name, axis, x.shape))


def check_not_empty(name: str, x: Node, axis: Axes) -> None:
    if count(name, x, axis) == 0:
        raise ShapeError(f"{name} needs at least one element, but got the shape {x.shape}")


@composite(samples=[*over_axes(normal), Sample(normal(0, 3), axis=0)])
def sum(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """The sum over one axis, several or all; 0 when empty."""
    return reduce("sum", _sum, promote([x], "total")[0], axis, keepdims)


@composite(samples=over_axes(normal))
def mean(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """The mean over one axis, several or all; NaN when empty."""
    total = reduce("mean", _sum, as_float(x), axis, keepdims)
    return total / count("mean", x, axis)


@composite(samples=over_axes(distinct))
def max(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """The maximum, or NaN if any element is. Ties share the gradient equally."""
    check_not_empty("max", x, axis)
    return reduce("max", _max, x, axis, keepdims)


@composite(samples=over_axes(distinct))
def min(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """The minimum, or NaN if any element is. Ties share the gradient equally."""
    check_not_empty("min", x, axis)
    return reduce("min", _min, x, axis, keepdims)


@composite(
    samples=[
        Sample(normal(19, 3), axis=-1),
        Sample(near_one(2, 3, 2), axis=(0, 1), keepdims=True),
        Sample(normal(0, 3), axis=0),
    ]
)
def prod(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """The product; 1 when empty. Its gradient is the product of the others, at zeros too."""
    return reduce("prod", _prod, promote([x], "total")[0], axis, keepdims)


BOOLEANS = (
    Sample(booleans(19, 2), axis=-1),
    Sample(booleans(3, 19)),
    Sample(booleans(0, 2), axis=0),
)


@composite(samples=BOOLEANS, differentiable=False)
def any(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """Whether some element is non-zero; false when empty."""
    return reduce("any", _max, ops.astype(x, bool), axis, keepdims)


@composite(samples=BOOLEANS, differentiable=False)
def all(x: Node, /, axis: Axes = None, keepdims: bool = False) -> Node:
    """Whether every element is non-zero; true when empty."""
    return reduce("all", _min, ops.astype(x, bool), axis, keepdims)
