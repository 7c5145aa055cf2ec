"""Ops that depend on the order of values. NaN counts as the largest, and ties keep their order."""

import math
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, Op, ShapeError, uniform
from netcli.graph.forms import Routine
from netcli.graph.samples import Sample, distinct, integers
from netcli.ops.arguments import as_integer, as_shape, normalise_axes, normalise_axis
from netcli.ops.cumulative import row_sizes
from netcli.ops.declare import composite, primitive
from netcli.ops.gather_scatter import positions
from netcli.ops.promotion import promote
from netcli.ops.reductions import check_not_empty
from netcli.ops.shapes import move_axis
from netcli.ops.slicing import index_axis, pad_or_crop


def flat_indices(x: Node, axes: tuple[int, ...], dtype: Any) -> Node:
    """Return the row-major index of each element of `x` within `axes`."""
    lengths = [length if axis in axes else 1 for axis, length in enumerate(x.shape)]
    return ops.reshape(positions(math.prod(lengths), dtype=dtype), lengths)


def first_match(x: Node, extreme: Node, axes: tuple[int, ...], cells: Node) -> Node:
    """Return the lowest of the indices `cells` at which `x` equals `extreme` or is NaN."""
    return ops.min(ops.where((x == extreme) | ops.isnan(x), cells, cells.size), axes, keepdims=True)


def _position_of(name: str, extreme: Op[Node], x: Node, axis: int | None, keepdims: bool) -> Node:
    axes = normalise_axes(
        name, axis if axis is None else as_integer(name, "the axis", axis), x.shape
    )
    check_not_empty(name, x, axes)
    first = first_match(x, extreme(x, axes, keepdims=True), axes, flat_indices(x, axes, np.int64))
    return first if keepdims else ops.squeeze(first, axes)


SEARCHES = (
    Sample(distinct(3, 19), axis=-1),
    Sample(integers(0, 3, 5, 4), axis=0, keepdims=True),
    Sample(distinct(2, 3)),
)


@composite(samples=SEARCHES, differentiable=False)
def argmax(x: Node, /, axis: int | None = None, keepdims: bool = False) -> Node:
    """The int64 index of the first maximum, or of the first NaN; without an axis, a flat index."""
    return _position_of("argmax", ops.max, x, axis, keepdims)


@composite(samples=SEARCHES, differentiable=False)
def argmin(x: Node, /, axis: int | None = None, keepdims: bool = False) -> Node:
    """The int64 index of the first minimum, or of the first NaN; without an axis, a flat index."""
    return _position_of("argmin", ops.min, x, axis, keepdims)


def _order_reference(x: Array) -> Array:
    order = np.argsort(x, -1, kind="stable")
    return np.stack([order, order], -2)


def _merge_sort(row: int, result: Any, x: Any, length: int) -> None:
    """Argsort one row by bottom-up merging, with the second half of its result as scratch space."""
    values, order = row * length, 2 * row * length
    spare = order + length
    for i in range(length):
        result[order + i] = result[spare + i] = i
    run = 1
    while run < length:
        for start in range(0, length - run, 2 * run):
            left, right, stop = start, start + run, min(start + 2 * run, length)
            for i in range(start, stop):
                take_left = right == stop
                if left < start + run and right < stop:
                    a, b = x[values + result[order + left]], x[values + result[order + right]]
                    take_left = a <= b or b != b
                result[spare + i] = result[order + (left if take_left else right)]
                left, right = left + take_left, right + 1 - take_left
        for i in range(length):
            result[order + i] = result[spare + i]
        run *= 2


@primitive(reference=_order_reference, form=Routine(_merge_sort, row_sizes))
def _order(x: Node, /) -> Node:
    """A stable ascending argsort of each row, stored twice: the second copy is scratch space."""
    return Node.of(_order, [x], (*x.shape[:-1], 2, x.shape[-1]), np.dtype(np.int64))


ORDERS = (Sample(distinct(3, 19)), Sample(distinct(5, 2), axis=0, descending=True))


@composite(samples=[*ORDERS, Sample(integers(0, 3, 37), descending=True)], differentiable=False)
def argsort(x: Node, /, axis: int = -1, descending: bool = False) -> Node:
    """The int64 indices that sort `x`. For a permutation, this is its inverse."""
    axis = normalise_axis("argsort", axis, x.shape)
    rows = move_axis(promote([x], "number")[0], axis, -1)
    if descending:  # reversed before and after, so that ties stay in order
        order = x.shape[axis] - 1 - ops.flip(_order(ops.flip(rows, -1))[..., 0, :], -1)
    else:
        order = _order(rows)[..., 0, :]
    return move_axis(order, -1, axis)


@composite(samples=ORDERS)
def sort(x: Node, /, axis: int = -1, descending: bool = False) -> Node:
    """A stable sort in either direction, with NaN as the largest. The gradient is permuted too."""
    axis = normalise_axis("sort", axis, x.shape)
    return ops.take_along_axis(x, argsort(x, axis, descending), axis)


@composite(samples=[Sample(distinct(3, 19), 4), Sample(distinct(5, 2), 1, axis=0)])
def top_k(x: Node, /, k: int, axis: int = -1) -> tuple[Node, Node]:
    """Two results: the `k` largest, in descending order, and their int64 indices.

    A tie goes to the lower index.
    """
    axis = normalise_axis("top_k", axis, x.shape)
    if as_shape("top_k", [k])[0] > x.shape[axis]:
        raise ShapeError(f"top_k cannot take {k} along axis {axis} of the shape {x.shape}")
    indices = index_axis(argsort(x, axis, descending=True), axis, slice(k))
    return ops.take_along_axis(x, indices, axis), indices


@composite(
    samples=[Sample(integers(0, 20, 19), integers(0, 20, 2, 3), 15, fill_value=-1)],
    differentiable=False,
)
def setdiff1d(a: Node, b: Node, /, size: int, fill_value: float = 0) -> Node:
    """The sorted distinct values of `a` that are not in `b`, truncated or padded to `size`."""
    (size,) = as_shape("setdiff1d", [size])
    try:
        fill = uniform(fill_value, (size,), a.dtype)
    except (OverflowError, TypeError, ValueError):
        raise ShapeError(f"setdiff1d cannot fill {a.dtype} values with {fill_value}") from None
    if not a.size:
        return fill
    # With `b` first, a stable sort puts a value's first copy in `a` only if `b` lacks it.
    both = ops.concat([ops.reshape(b, b.size), ops.reshape(a, a.size)])
    order = argsort(both)
    values = ops.take(both, order)
    later, earlier = values[1:], values[:-1]
    repeats_nan = ops.isnan(earlier) & (order[:-1] >= b.size)
    is_kept = pad_or_crop((later != earlier) & ~repeats_nan, [(1, 0)], True) & (order >= b.size)
    kept_first = ops.astype(ops.take(values, argsort(~is_kept)), a.dtype)
    cut = pad_or_crop(kept_first, [(0, size - both.size)])
    return ops.where(positions(size) < ops.sum(is_kept), cut, fill)
