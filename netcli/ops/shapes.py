"""Ops that rearrange elements without changing them."""

import math
from collections.abc import Sequence

import numpy as np

from netcli import ops
from netcli.graph import DType, Node, Shape, ShapeError, constant, uniform
from netcli.graph.forms import Read, Reshape, View
from netcli.graph.index import Index
from netcli.graph.samples import Sample, normal
from netcli.ops.arguments import (
    Axes,
    as_integers,
    as_shape,
    check_matrices,
    normalise_axes,
    normalise_axis,
)
from netcli.ops.declare import composite, primitive


@primitive(
    reference=lambda x, shape: np.reshape(x, shape),
    form=Reshape(),
    pullback=lambda cotangent, result, x, shape: [reshape(cotangent, x.shape)],
    samples=[Sample(normal(3, 4), (2, -1)), Sample(normal(), (1, 1))],
)
def reshape(x: Node, /, shape: int | Sequence[int]) -> Node:
    """The same elements in row-major order. One length may be -1."""
    wanted = as_integers("reshape", "the shape", shape)
    known = math.prod(length for length in wanted if length != -1)
    if wanted.count(-1) == 1 and known > 0:
        wanted = tuple(x.size // known if length == -1 else length for length in wanted)
    if math.prod(wanted) != x.size or min(wanted, default=0) < 0:
        raise ShapeError(f"reshape cannot turn the shape {x.shape} into {shape}")
    return x if wanted == x.shape else Node.of(reshape, [x], wanted, x.dtype, shape=wanted)


def _order(name: str, axes: Sequence[int] | None, shape: Shape) -> tuple[int, ...]:
    order = normalise_axes(name, range(len(shape))[::-1] if axes is None else axes, shape)
    if len(order) != len(shape):
        raise ShapeError(f"{name} needs every axis of the shape {shape}, but got {axes}")
    return order


@primitive(
    reference=lambda x, axes: np.transpose(x, axes),
    form=View(lambda at, x, axes: Read(x, [at[axes.index(axis)] for axis in range(x.ndim)])),
    pullback=lambda cotangent, result, x, axes: [permute_dims(cotangent, np.argsort(axes))],
    samples=[Sample(normal(3, 19)), Sample(normal(2, 3, 4), (1, -1, 0))],
)
def permute_dims(x: Node, /, axes: Sequence[int] | None = None) -> Node:
    """Reorder the axes; by default, reverse them."""
    order = _order("permute_dims", axes, x.shape)
    if order == tuple(range(x.ndim)):
        return x
    return Node.of(permute_dims, [x], tuple(x.shape[axis] for axis in order), x.dtype, axes=order)


@composite(samples=[Sample(normal(3, 19))])
def transpose(x: Node, /, axes: Sequence[int] | None = None) -> Node:
    """Another name for `permute_dims`."""
    return permute_dims(x, _order("transpose", axes, x.shape))


@composite(samples=[Sample(normal(2, 3, 4))])
def matrix_transpose(x: Node, /) -> Node:
    """Swap the last two axes."""
    check_matrices("matrix_transpose", x.shape)
    return permute_dims(x, (*range(x.ndim - 2), -1, -2))


@composite(samples=[Sample(normal(3, 4), -1)])
def expand_dims(x: Node, /, axis: int) -> Node:
    """Insert an axis of length 1."""
    axis = normalise_axis("expand_dims", axis, x.shape, new=True)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def broadcasts_to(small: Shape, large: Shape) -> bool:
    pairs = zip(small[::-1], large[::-1], strict=False)
    return len(small) <= len(large) and all(length in (1, full) for length, full in pairs)


def as_update(name: str, values: Node, shape: Shape, dtype: DType) -> Node:
    """Broadcast `values` to `shape` as NumPy's assignment does, dropping extra leading 1s."""
    extra = max(values.ndim - len(shape), 0)
    if not broadcasts_to(values.shape, (1,) * extra + shape):
        raise ShapeError(f"{name} needs values that broadcast to {shape}, but got {values.shape}")
    return broadcast_to(reshape(ops.astype(values, dtype), values.shape[extra:]), shape)


def _broadcast_source(at: Sequence[Index], x: Node, shape: Shape) -> Read:
    pairs = zip(at[len(shape) - x.ndim :], x.shape, strict=True)
    return Read(x, [index if length > 1 else Index() for index, length in pairs])


@primitive(
    reference=lambda x, shape: np.broadcast_to(x, shape),
    form=View(_broadcast_source),
    pullback=lambda cotangent, result, x, shape: [sum_to_shape(cotangent, x.shape)],
    samples=[Sample(normal(3, 1), (2, 3, 19)), Sample(normal(), (4,))],
)
def broadcast_to(x: Node, /, shape: int | Sequence[int]) -> Node:
    """Broadcast to `shape`, by repeating axes of length 1 and adding leading axes."""
    shape = as_shape("broadcast_to", shape)
    if not broadcasts_to(x.shape, shape):
        raise ShapeError(f"broadcast_to cannot broadcast the shape {x.shape} to {shape}")
    if x.op is uniform and shape != x.shape:
        return uniform(x.attributes["value"], shape, x.dtype)
    if math.prod(shape) == x.size:
        return reshape(x, shape)
    return Node.of(broadcast_to, [x], shape, x.dtype, shape=shape)


@composite(samples=[Sample(normal(2, 3, 19), (3, 1))])
def sum_to_shape(x: Node, /, shape: int | Sequence[int]) -> Node:
    """The adjoint of `broadcast_to`: sum over the axes that it would add or repeat."""
    shape = as_shape("sum_to_shape", shape)
    if not broadcasts_to(shape, x.shape):
        raise ShapeError(f"sum_to_shape needs a shape that broadcasts to {x.shape}, not {shape}")
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [axis for axis in range(x.ndim) if padded[axis] != x.shape[axis]]
    return reshape(ops.sum(x, axes, keepdims=True), shape) if axes else reshape(x, shape)


@composite(samples=[Sample(normal(3, 19)), Sample(normal(2, 3, 4), axis=-2)])
def flip(x: Node, /, axis: Axes = None) -> Node:
    """Reverse the given axes; by default, all."""
    axes = normalise_axes("flip", axis, x.shape)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


@composite(samples=[Sample(normal(1, 3, 1)), Sample(normal(1, 3, 1), axis=-1)])
def squeeze(x: Node, /, axis: Axes = None) -> Node:
    """Remove the given axes of length 1; by default, all of them."""
    axes = normalise_axes("squeeze", axis, x.shape)
    if axis is not None and any(x.shape[i] != 1 for i in axes):
        raise ShapeError(
            f"squeeze needs length 1 along the axis {axis}, but got the shape {x.shape}"
        )
    return reshape(x, [n for i, n in enumerate(x.shape) if n != 1 or i not in axes])


@composite(samples=[Sample(normal(2, 3), (2, 1, 3)), Sample(normal(2, 3), 2)])
def tile(x: Node, /, repetitions: int | Sequence[int]) -> Node:
    """Copies of `x`, repeated along each axis."""
    counts = as_shape("tile", repetitions)
    ndim = max(x.ndim, len(counts))
    counts, lengths = ((1,) * (ndim - len(each)) + each for each in (counts, x.shape))
    pairs = list(zip(counts, lengths, strict=True))
    single = reshape(x, [n for length in lengths for n in (1, length)])
    copies = broadcast_to(single, [n for pair in pairs for n in pair])
    return reshape(copies, [count * length for count, length in pairs])


@composite(samples=[Sample(normal(3, 4))], differentiable=False)
def shape(x: Node, /) -> Node:
    """The lengths of the axes, as an int64 vector that is known when the graph is built."""
    return constant(x.shape, np.int64)


@composite(samples=[Sample(normal(3, 4)), Sample(normal(3, 4), axis=-1)], differentiable=False)
def size(x: Node, /, axis: int | None = None) -> Node:
    """The number of elements, or the length of one axis."""
    return constant(
        x.size if axis is None else x.shape[normalise_axis("size", axis, x.shape)], np.int64
    )


@composite(samples=[Sample(normal(3, 4))], differentiable=False)
def ndim(x: Node, /) -> Node:
    """The number of axes."""
    return constant(x.ndim, np.int64)


def move_axis(x: Node, source: int, destination: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != source % x.ndim]
    order.insert(destination % x.ndim, source)
    return permute_dims(x, order)
