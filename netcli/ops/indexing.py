"""Ops that choose elements by position."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError, constant, uniform
from netcli.graph.forms import Routine
from netcli.graph.samples import Sample, indices, integers, normal
from netcli.ops.arguments import (
    MAX_STATIC_INDICES,
    as_integer,
    as_integers,
    as_shape,
    check_limit,
    check_matrices,
    normalise_axis,
    replace_at,
)
from netcli.ops.declare import composite, primitive
from netcli.ops.gather_scatter import (
    bounds_checked,
    check_indices,
    gather,
    gather_rows,
    one_hot_mask,
    positions,
    scatter_sum,
)
from netcli.ops.promotion import common_shape, promote
from netcli.ops.shapes import as_update, move_axis
from netcli.ops.signatures import Unpromoted


def _wrap_negative(name: str, indices: Node, length: int) -> Node:
    """Add `length` to negative indices. Constant indices are bounds-checked at build time."""
    check_indices(name, indices, length)
    if indices.op in (uniform, constant) and indices.size:
        fixed = indices.attributes["value"]
        if np.min(fixed) < -length or np.max(fixed) >= length:
            raise ShapeError(f"{name} got the indices {fixed}, outside an axis of length {length}")
    if not indices.size:  # an empty list has a float dtype
        return ops.astype(indices, np.int64)
    return ops.where(indices < 0, indices + length, indices)


@composite(
    samples=[
        Sample(normal(5, 19), indices(2, 4, signed=True), axis=0),
        Sample(normal(2, 3, 4), indices(5, axis=-2), axis=-2),
        Sample(normal(3, 4), indices(19, axis=None, signed=True)),
    ]
)
def take(x: Node, indices: Unpromoted, /, axis: int | None = None) -> Node:
    """Look up `indices` along an axis, as an embedding does, or in the flattened `x`.

    A negative index counts from the end, and one out of range is an error. The gradients of
    repeated indices add up.
    """
    if axis is None:
        x, axis = ops.reshape(x, x.size), 0
    axis = normalise_axis("take", axis, x.shape)
    return gather("take", x, _wrap_negative("take", indices, x.shape[axis]), axis)


@composite(
    samples=[
        Sample(normal(3, 5), indices(3, 19, axis=-1, signed=True)),
        Sample(normal(4, 1, 3), indices(2, 2, 1), axis=0),
    ]
)
def take_along_axis(x: Node, indices: Unpromoted, /, axis: int = -1) -> Node:
    """One index along `axis` for each element of the result; otherwise as `take`."""
    axis = normalise_axis("take_along_axis", axis, x.shape)
    mismatch = ShapeError(f"take_along_axis cannot index the shape {x.shape} by {indices.shape}")
    if indices.ndim != x.ndim:
        raise mismatch
    x, indices = move_axis(x, axis, -1), move_axis(indices, axis, -1)
    try:
        rows = common_shape("take_along_axis", x.shape[:-1], indices.shape[:-1])
    except ValueError:
        raise mismatch from None
    length, count = x.shape[-1], indices.shape[-1]
    x = ops.reshape(ops.broadcast_to(x, (*rows, length)), (math.prod(rows), length, 1))
    indices = ops.broadcast_to(_wrap_negative("take_along_axis", indices, length), (*rows, count))
    found = gather_rows(x, ops.reshape(indices, (math.prod(rows), count)))
    return move_axis(ops.reshape(found, (*rows, count)), -1, axis)


def _updates_for(name: str, x: Node, indices: Node, updates: Node, axis: int) -> Node:
    return as_update(name, updates, replace_at(x.shape, axis, *indices.shape), x.dtype)


UPDATES = (
    Sample(normal(4, 19), indices(6, signed=True), normal(6, 19)),
    Sample(normal(2, 5), indices(2, 2, axis=-1), normal(2), axis=-1),
)


@composite(samples=UPDATES)
def scatter_add(x: Node, indices: Unpromoted, updates: Node, /, axis: int = 0) -> Node:
    """A copy of `x` with `updates` added to the indexed slices: the adjoint of `take`.

    Repeated indices accumulate in a fixed order.
    """
    x, axis = promote([x], "number")[0], normalise_axis("scatter_add", axis, x.shape)
    updates = _updates_for("scatter_add", x, indices, updates, axis)
    indices = _wrap_negative("scatter_add", indices, x.shape[axis])
    return x + scatter_sum("scatter_add", updates, indices, x.shape[axis], axis)


def _last_writer_reference(indices: Any, length: int) -> Any:
    result = np.full(length, -1)
    np.maximum.at(result, indices, np.arange(len(indices)))
    return result


def _find_last(task: int, result: Any, indices: Any, length: int, count: int) -> None:
    for i in range(length):
        result[i] = -1
    for number in range(count):
        if 0 <= indices[number] < length:
            result[indices[number]] = number


@primitive(
    reference=_last_writer_reference,
    form=Routine(_find_last, lambda indices, length: (1, length, indices.size)),
)
def _last_writer(indices: Unpromoted, /, length: int) -> Node:
    """For each value in `[0, length)`, its last position in `indices`, or -1."""
    return Node.of(_last_writer, [indices], (length,), np.dtype(np.int64), length=length)


@composite(samples=UPDATES)
def scatter(x: Node, indices: Unpromoted, updates: Node, /, axis: int = 0) -> Node:
    """A copy of `x` with the indexed slices replaced.

    Where an index repeats, the last update wins, and only it gets a gradient.
    """
    axis = normalise_axis("scatter", axis, x.shape)
    length, updates = x.shape[axis], _updates_for("scatter", x, indices, updates, axis)
    if not indices.size:
        return x
    indices = bounds_checked("scatter", _wrap_negative("scatter", indices, length), length)
    writer = _last_writer(ops.reshape(indices, indices.size), length)
    updates = ops.reshape(updates, replace_at(x.shape, axis, indices.size))
    is_written = ops.reshape(writer >= 0, replace_at([1] * x.ndim, axis, length))
    return ops.where(is_written, gather("scatter", updates, ops.maximum(writer, 0), axis), x)


@composite(samples=[Sample(normal(5, 19), [0, -2]), Sample(normal(2, 4), 1, axis=-1)])
def delete(x: Node, /, indices: int | Sequence[int], axis: int = 0) -> Node:
    """`x` without the listed positions, which must be constants."""
    axis = normalise_axis("delete", axis, x.shape)
    listed = np.array(as_integers("delete", "the positions", indices), np.int64)
    _wrap_negative("delete", constant(listed), x.shape[axis])
    check_limit("delete", "elements along an axis", x.shape[axis] - len(listed), MAX_STATIC_INDICES)
    return gather("delete", x, constant(np.delete(np.arange(x.shape[axis]), listed)), axis)


@composite(samples=[Sample(integers(0, 19, 2, 3), 19)], differentiable=False)
def one_hot(indices: Unpromoted, /, classes: int, dtype: Any = float) -> Node:
    """A new last axis with 1 at each index. An index outside 0 to `classes - 1` is an error."""
    return ops.astype(one_hot_mask("one_hot", indices, as_shape("one_hot", [classes])[0]), dtype)


def diagonal_offsets(rows: int, columns: int) -> Node:
    """Return `column - row` for each element of a matrix."""
    return positions(columns, 1, 2, np.int32) - positions(rows, 0, 2, np.int32)


TRIANGLES = (Sample(normal(4, 19)), Sample(normal(2, 4, 3), k=-1))


@composite(samples=TRIANGLES)
def tril(x: Node, /, k: int = 0) -> Node:
    """Zero everything above diagonal `k` of the last two axes."""
    check_matrices("tril", x.shape)
    k = as_integer("tril", "k", k)
    return ops.where(diagonal_offsets(*x.shape[-2:]) <= k, x, uniform(0, (), x.dtype))


@composite(samples=TRIANGLES)
def triu(x: Node, /, k: int = 0) -> Node:
    """Zero everything below diagonal `k` of the last two axes."""
    check_matrices("triu", x.shape)
    k = as_integer("triu", "k", k)
    return ops.where(diagonal_offsets(*x.shape[-2:]) >= k, x, uniform(0, (), x.dtype))
