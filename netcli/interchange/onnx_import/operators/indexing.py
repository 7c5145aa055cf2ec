"""Operators that choose elements by position."""

import math
from collections.abc import Sequence

import numpy as np

from netcli import ops
from netcli.graph import Node, Shape, constant, uniform
from netcli.interchange.onnx_import.registry import Static, converter
from netcli.ops.arguments import check_choice, normalise_axis
from netcli.ops.gather_scatter import positions


@converter("Gather")
def gather(x: Node, indices: Node, axis: int = 0) -> Node:
    return ops.take(x, indices, axis)


def _flat_indices(coordinates: Sequence[Node], shape: Shape) -> Node:
    """Return row-major indices. Each coordinate is gathered, to bounds-check it on its own axis."""
    flat = uniform(0, (), np.int64)
    for coordinate, length in zip(coordinates, shape, strict=False):
        flat = flat * length + ops.take(positions(length), coordinate)
    return flat


def _element_coordinates(indices: Node, axis: int) -> list[Node]:
    """Return each element's own coordinates, with `indices` in place of the one for `axis`."""
    own = [positions(length, i, indices.ndim) for i, length in enumerate(indices.shape)]
    return [*own[:axis], indices, *own[axis + 1 :]]


def _as_rows(x: Node, axes: int) -> Node:
    return ops.reshape(x, (math.prod(x.shape[:axes]), *x.shape[axes:]))


@converter("GatherElements")
def gather_elements(x: Node, indices: Node, axis: int = 0) -> Node:
    axis = normalise_axis("it", axis, x.shape)
    reach = tuple(slice(None if i == axis else n) for i, n in enumerate(indices.shape))
    return ops.take_along_axis(x[reach], indices, axis)


@converter("GatherND")
def gather_nd(x: Node, indices: Node, batch_dims: int = 0) -> Node:
    batches = [positions(x.shape[axis], axis, indices.ndim - 1) for axis in range(batch_dims)]
    coordinates = [*batches, *ops.unstack(indices, -1)]
    return ops.take(_as_rows(x, len(coordinates)), _flat_indices(coordinates, x.shape), 0)


def _scatter(x: Node, coordinates: Sequence[Node], updates: Node, reduction: str) -> Node:
    check_choice("it", "reduction", reduction, ("none", "add", "mean", "mul", "max", "min"))
    rows, places = _as_rows(x, len(coordinates)), _flat_indices(coordinates, x.shape)
    places, updates = _as_rows(places, places.ndim), _as_rows(updates, places.ndim)
    if reduction == "none":
        result = ops.scatter(rows, places, updates)
    elif reduction == "add":
        result = ops.scatter_add(rows, places, updates)
    elif reduction == "mean":
        counts = ops.scatter_add(ops.ones_like(rows), places, ops.ones_like(updates))
        total = ops.scatter_add(rows, places, updates)
        result = total / counts if x.is_float else total // counts
    else:  # netcli has no such scatter, so compare every position with every update
        is_hit = places[:, None] == positions(rows.shape[0])
        is_hit = ops.reshape(is_hit, is_hit.shape + (1,) * (rows.ndim - 1))
        offers = ops.where(is_hit, updates[:, None], 1 if reduction == "mul" else rows)
        reduce = {"mul": ops.prod, "max": ops.max, "min": ops.min}[reduction]
        result = reduce(ops.concat([rows[None], offers]), 0)
    return ops.reshape(ops.astype(result, x.dtype), x.shape)


@converter("ScatterElements", "Scatter")
def scatter_elements(
    x: Node, indices: Node, updates: Node, axis: int = 0, reduction: str = "none"
) -> Node:
    return _scatter(
        x, _element_coordinates(indices, normalise_axis("it", axis, x.shape)), updates, reduction
    )


@converter("ScatterND")
def scatter_nd(x: Node, indices: Node, updates: Node, reduction: str = "none") -> Node:
    return _scatter(x, ops.unstack(indices, -1), updates, reduction)


@converter("Trilu")
def triangle(x: Node, k: Static = 0, upper: int = 1) -> Node:
    return (ops.triu if upper else ops.tril)(x, np.asarray(k).item())


@converter("ReverseSequence")
def reverse_sequence(x: Node, lengths: Node, batch_axis: int = 1, time_axis: int = 0) -> Node:
    times = positions(x.shape[time_axis], time_axis, x.ndim)
    lengths = ops.reshape(lengths, [-1 if axis == batch_axis else 1 for axis in range(x.ndim)])
    return ops.take_along_axis(x, ops.where(times < lengths, lengths - 1 - times, times), time_axis)


@converter("NonZero")
def nonzero(x: Static) -> Node:
    """Support a constant input only, which old exporters use to build ranges."""
    return constant(np.nonzero(x), np.int64)


@converter("Compress")
def compress(x: Node, condition: Static, axis: int | None = None) -> Node:
    return ops.take(x, constant(np.flatnonzero(condition), np.int64), axis)
