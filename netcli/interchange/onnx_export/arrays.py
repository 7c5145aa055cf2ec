"""Export rules for shape, indexing, reduction and matrix ops."""

import math
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import DType, Node, Shape, constant, uniform
from netcli.interchange.onnx_export.operators import integers, operator, operator_like, rule, widen
from netcli.ops.arguments import replace_at
from netcli.ops.gather_scatter import gather, positions
from netcli.ops.slicing import Ranges

_REDUCTIONS = {
    "_reduce_add": "ReduceSum",
    "_reduce_multiply": "ReduceProd",
    "_reduce_maximum": "ReduceMax",
    "_reduce_minimum": "ReduceMin",
}
_BEFORE_THE_START = np.iinfo(np.int64).min  # since an end of -1 is the last element


@rule("uniform")
def fill(node: Node, value: Any) -> Node:
    return operator_like(node, "Expand", uniform(value, (), node.dtype), integers(node.shape))


@rule("broadcast_to")
def broadcast_to(node: Node, x: Node, shape: Shape) -> Node:
    return operator_like(node, "Expand", x, integers(shape))


@rule("reshape")
def reshape(node: Node, x: Node, shape: Shape) -> Node:
    if x.op is ops.reshape:
        return ops.reshape(x.inputs[0], shape)
    return operator_like(node, "Reshape", x, integers(shape), allowzero=1)


@rule("permute_dims")
def permute_dims(node: Node, x: Node, axes: tuple[int, ...]) -> Node:
    return operator_like(node, "Transpose", x, perm=[int(axis) for axis in axes])


@rule("_positions")
def arange(node: Node, length: int, dtype: DType) -> Node:
    bounds = [integers(bound) for bound in (0, length, 1)]
    return ops.astype(operator("Range", bounds, [length], np.int64), dtype)


@rule("_concat")
def concat(node: Node, *arrays: Node, axis: int) -> Node:
    return operator_like(node, "Concat", *arrays, axis=axis)


def _sliced_axes(ranges: Ranges, shape: Shape) -> dict[int, range]:
    return {axis: taken for axis, taken in enumerate(ranges) if taken != range(shape[axis])}


@rule("_select")
def select(node: Node, x: Node, ranges: Ranges) -> Node:
    bounds = [
        (taken.start, taken.stop if taken.stop >= 0 else _BEFORE_THE_START, axis, taken.step)
        for axis, taken in _sliced_axes(ranges, x.shape).items()
    ]
    return operator_like(node, "Slice", x, *map(integers, zip(*bounds, strict=True)))


@rule("_spread")
def embed_slice(node: Node, x: Node, fill: Node, ranges: Ranges, shape: Shape) -> Node:
    if fill.op is uniform and all(taken.step == 1 for taken in ranges):
        after = [length - taken.stop for length, taken in zip(shape, ranges, strict=True)]
        widths = integers([*(taken.start for taken in ranges), *after])
        return operator_like(node, "Pad", x, widths, uniform(fill.attributes["value"], (), x.dtype))
    is_taken = constant(True)
    for axis, taken in _sliced_axes(ranges, shape).items():
        places = positions(shape[axis])
        nearest = ops.minimum(ops.maximum((places - taken.start) // taken.step, 0), len(taken) - 1)
        is_hit = nearest * taken.step + taken.start == places
        is_taken &= ops.reshape(is_hit, replace_at([1] * x.ndim, axis, shape[axis]))
        x = gather("spread", x, nearest, axis)
    return ops.where(is_taken, x, fill)


def _reject_negative(indices: Node, length: int) -> Node:
    """Move negative indices out of range: they are errors in netcli, but ONNX would wrap them."""
    indices = ops.astype(indices, np.int64)
    return ops.where(indices < 0, length, indices)


@rule("_gather")
def gather_rows(node: Node, x: Node, indices: Node) -> Node:
    indices = _reject_negative(indices, x.shape[1])
    if indices.shape[0] == 1:
        return operator_like(node, "Gather", x, ops.reshape(indices, -1), axis=1)
    places = ops.broadcast_to(ops.expand_dims(indices, -1), node.shape)
    return operator_like(node, "GatherElements", x, places, axis=1)


@rule("_scatter")
def scatter_rows(node: Node, updates: Node, indices: Node, length: int) -> Node:
    places = ops.broadcast_to(ops.expand_dims(_reject_negative(indices, length), -1), updates.shape)
    zeros = ops.zeros_like(node)
    return operator_like(node, "ScatterElements", zeros, places, updates, axis=1, reduction="add")


@rule("_last_writer")
def last_writer(node: Node, indices: Node, length: int) -> Node:
    operands = (
        uniform(-1, node.shape, node.dtype),
        _reject_negative(indices, length),
        positions(indices.size),
    )
    return operator_like(node, "ScatterElements", *operands, axis=0, reduction="max")


@rule("_put")
def put_rows(node: Node, x: Node, indices: Node, rows: Node) -> Node:
    return ops.scatter(x, indices, rows)


@rule(*_REDUCTIONS)
def reduction(node: Node, x: Node, axes: tuple[int, ...]) -> Node:
    name, x = _REDUCTIONS[node.op.name], widen(x)
    result = operator(name, [x, integers(axes)], node.shape, x.dtype)
    if x.is_float and name in ("ReduceMax", "ReduceMin"):  # these may ignore a NaN
        return ops.where(ops.any(ops.isnan(x), axes, keepdims=True), math.nan, result)
    return ops.astype(result, node.dtype)


@rule("softmax", "log_softmax")
def softmax(node: Node, x: Node, axis: Any) -> Node | None:
    if not x.is_float or not isinstance(axis, int):
        return None
    return operator_like(node, "Softmax" if node.op is ops.softmax else "LogSoftmax", x, axis=axis)


@rule("_batched_product")
def batched_product(node: Node, a: Node, b: Node) -> Node:
    return operator_like(node, "MatMul", a, b)


@rule("matmul")
def matmul(node: Node, a: Node, b: Node, transpose_a: bool, transpose_b: bool) -> Node | None:
    if not a.dtype == b.dtype == node.dtype or min(a.ndim, b.ndim) < 2:
        return None
    a = ops.matrix_transpose(a) if transpose_a else a
    return operator_like(node, "MatMul", a, ops.matrix_transpose(b) if transpose_b else b)
