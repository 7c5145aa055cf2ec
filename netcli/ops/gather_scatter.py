"""Gather by indices that are known only at run time, and its adjoint, scatter."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, DType, Node, Origin, ShapeError, uniform
from netcli.graph.forms import Read, Routine, View
from netcli.graph.index import Index, Lookup, ravel
from netcli.ops.arguments import replace_at
from netcli.ops.declare import primitive
from netcli.ops.signatures import Unpromoted

MAX_BLOCKS = 16  # of a scatter's destination; each block's task reads all the indices
GPU_TASKS = 2**16  # enough to keep a GPU busy


class IndexFault(IndexError):
    """An index that was known only at run time was out of bounds."""

    origin = Origin()  # of the op, where the backend knows it


def _check(indices: Array, length: int) -> None:
    # A negative index is not quoted, since the op may already have added the length to it.
    if indices.size and ((largest := indices.max()) >= length or indices.min() < 0):
        which = f"the index {largest}" if largest >= length else "a negative index"
        raise IndexFault(f"{which} lies outside an axis of length {length}")


def _gather_reference(x: Array, indices: Array) -> Array:
    _check(indices, x.shape[1])
    return np.take_along_axis(x, indices[..., None], axis=1)


def _gather_source(at: Sequence[Index], x: Node, indices: Node) -> Read:
    row = at[0] if indices.shape[0] > 1 else Index()
    found = Lookup(indices, ravel([row, at[1]], indices.shape), x.shape[1])
    return Read(x, [at[0], Index.of(found), at[2]])


def _check_layout(x: Node, indices: Node) -> None:
    fits = x.ndim == 3 and indices.ndim == 2 and indices.shape[0] in (1, x.shape[0])
    if not fits or indices.dtype.kind not in "iu":
        raise ShapeError(f"{indices} cannot index the middle axis of {x}")


@primitive(
    reference=_gather_reference,
    form=View(_gather_source),
    pullback=lambda cotangent, result, x, indices: [
        scatter_rows(cotangent, indices, x.shape[1]),
        None,
    ],
)
def _gather(x: Node, indices: Unpromoted, /) -> Node:
    """Gather along axis 1 of `x` (outer, length, inner), by `indices` (outer or 1, count)."""
    _check_layout(x, indices)
    return Node.of(_gather, [x, indices], replace_at(x.shape, 1, indices.shape[1]), x.dtype)


def _scatter_reference(updates: Array, indices: Array, length: int) -> Array:
    result = np.zeros(replace_at(updates.shape, 1, length + 1), updates.dtype)
    places = np.where((indices >= 0) & (indices < length), indices, np.intp(length))
    np.add.at(result, (np.arange(len(updates))[:, None], places), updates)
    return result[:, :length]


def _scatter_block(
    task: int,
    result: Any,
    updates: Any,
    indices: Any,
    length: int,
    count: int,
    inner: int,
    index_stride: int,
    blocks: int,
    lanes: int,
) -> None:
    """Scatter-add into one task's part of the result.

    No two tasks write the same element, so none race, and repeated indices add in a fixed order.
    """
    outer, block, lane = task // lanes // blocks, task // lanes % blocks, task % lanes
    low, high = length * block // blocks, length * (block + 1) // blocks
    for i in range((outer * length + low) * inner + lane, (outer * length + high) * inner, lanes):
        result[i] = 0
    for number in range(count):
        index = indices[outer * index_stride + number]
        if low <= index < high:
            target, source = (outer * length + index) * inner, (outer * count + number) * inner
            for i in range(lane, inner, lanes):
                result[target + i] += updates[source + i]


def _tasks(outer: int, length: int, inner: int, for_gpu: bool) -> tuple[int, int]:
    """Return how many blocks to split a result's rows into, and how many lanes its columns."""
    if for_gpu:
        return max(1, min(GPU_TASKS // (outer * inner), length)), inner
    return max(1, min(MAX_BLOCKS // outer, length, inner // 4)), 1


def _scatter_sizes(
    updates: Node, indices: Node, length: int, for_gpu: bool = False
) -> tuple[int, ...]:
    outer, count, inner = updates.shape
    cuts, index_stride = _tasks(outer, length, inner, for_gpu), count * (indices.shape[0] > 1)
    return outer * math.prod(cuts), length, count, inner, index_stride, *cuts


@primitive(
    reference=_scatter_reference,
    form=Routine(_scatter_block, _scatter_sizes, gpu_sizes=partial(_scatter_sizes, for_gpu=True)),
    pullback=lambda cotangent, result, updates, indices, length: [
        _gather(cotangent, indices),
        None,
    ],
)
def _scatter(updates: Node, indices: Unpromoted, /, length: int) -> Node:
    """Add `updates` into zeros along axis 1. An index that lies outside is skipped."""
    _check_layout(updates, indices)
    if indices.shape[1] != updates.shape[1]:
        raise ShapeError(f"{indices} are not one index for each of {updates}")
    shape = replace_at(updates.shape, 1, length)
    return Node.of(_scatter, [updates, indices], shape, updates.dtype, length=length)


def scatter_rows(updates: Node, indices: Node, length: int) -> Node:
    """The adjoint of `gather_rows`."""
    return _scatter(updates, bounds_checked("scatter", indices, length), length)


gather_rows, scatter_op = _gather, _scatter


def _put_reference(x: Array, indices: Array, rows: Array) -> Array:
    result = x.copy()
    for index, row in zip(indices, rows, strict=True):
        if 0 <= index < len(x):
            result[index] = row
    return result


def _put_block(
    task: int,
    result: Any,
    x: Any,
    indices: Any,
    rows: Any,
    length: int,
    count: int,
    inner: int,
    blocks: int,
    lanes: int,
    is_in_place: bool,
) -> None:
    block, lane = task // lanes, task % lanes
    low, high = length * block // blocks, length * (block + 1) // blocks
    for i in range(low * inner + lane, low * inner if is_in_place else high * inner, lanes):
        result[i] = x[i]
    for number in range(count):
        index = indices[number]
        if low <= index < high:
            for i in range(lane, inner, lanes):
                result[index * inner + i] = rows[number * inner + i]


def _put_sizes(x: Node, indices: Node, rows: Node, for_gpu: bool = False) -> tuple[int, ...]:
    cuts = _tasks(1, x.shape[0], x.shape[1], for_gpu)
    return math.prod(cuts), x.shape[0], *rows.shape, *cuts


@primitive(
    reference=_put_reference,
    form=Routine(
        _put_block, _put_sizes, may_alias_input=True, gpu_sizes=partial(_put_sizes, for_gpu=True)
    ),
)
def _put(x: Node, indices: Unpromoted, rows: Node, /) -> Node:
    """The matrix `x` with `rows` written at `indices`. Not differentiable.

    The last repeat wins, and an index that lies outside is skipped.
    """
    if x.ndim != 2 or rows.shape != (*indices.shape, x.shape[1]) or rows.dtype != x.dtype:
        raise ShapeError(f"{rows} are not rows of {x}, one for each of {indices}")
    return Node.of(_put, [x, indices, rows], x.shape, x.dtype)


put_rows = _put


@primitive(
    reference=lambda length, dtype: np.arange(length, dtype=dtype),
    form=View(lambda at, length, dtype: at[0]),
)
def _positions(length: int, dtype: DType) -> Node:
    return Node.of(_positions, [], (length,), dtype, length=length, dtype=dtype)


def positions(length: int, axis: int = 0, ndim: int = 1, dtype: Any = np.int64) -> Node:
    """Return `arange(length)` along `axis` of an array whose other axes have length 1."""
    return ops.reshape(_positions(length, np.dtype(dtype)), replace_at([1] * ndim, axis, length))


def check_indices(name: str, indices: Node, length: int) -> None:
    if indices.dtype.kind not in "iu" and indices.size:
        raise ShapeError(f"{name} needs integer indices, but got {indices.dtype}")
    if length == 0 and indices.size:
        raise ShapeError(f"{name} cannot index an axis of length 0")


def _as_rows(x: Node, start: int, stop: int) -> Node:
    """Reshape `x` to (outer, length, inner), where the axes `start:stop` make the length."""
    parts = x.shape[:start], x.shape[start:stop], x.shape[stop:]
    return ops.reshape(x, [math.prod(part) for part in parts])


def gather(name: str, x: Node, indices: Node, axis: int = 0) -> Node:
    """Return the slices of `x` at `indices` along `axis`. A negative index is an `IndexFault`."""
    check_indices(name, indices, x.shape[axis])
    shape = replace_at(x.shape, axis, *indices.shape)
    if not indices.size:
        return uniform(0, shape, x.dtype)
    found = _gather(_as_rows(x, axis, axis + 1), ops.reshape(indices, (1, indices.size)))
    return ops.reshape(found, shape)


def scatter_sum(name: str, updates: Node, indices: Node, length: int, axis: int = 0) -> Node:
    """Add `updates` at `indices` into zeros of `length` along `axis`: the adjoint of `gather`."""
    stop = axis + indices.ndim
    flat = ops.reshape(bounds_checked(name, indices, length), (1, indices.size))
    total = _scatter(_as_rows(updates, axis, stop), flat, length)
    return ops.reshape(total, (*updates.shape[:axis], length, *updates.shape[stop:]))


def bounds_checked(name: str, indices: Node, length: int) -> Node:
    """Return `indices`, raising `IndexFault` at run time for any outside `[0, length)`."""
    return gather(name, positions(length, dtype=np.int32 if length < 2**31 else np.int64), indices)


def one_hot_mask(name: str, indices: Node, classes: int) -> Node:
    """Return a boolean one-hot encoding. An index outside `[0, classes)` is an `IndexFault`."""
    return ops.expand_dims(bounds_checked(name, indices, classes), -1) == positions(
        classes, dtype=np.int32
    )
