"""Operators that make an array."""

import math

import numpy as np
from onnx import TensorProto

from netcli import ops
from netcli.graph import Node, constant, uniform
from netcli.interchange.onnx_import.constants import static_value
from netcli.interchange.onnx_import.registry import CallSite, Static, converter
from netcli.ops.arguments import MAX_STATIC_INDICES, check_limit, normalise_axis
from netcli.ops.gather_scatter import positions


@converter("Constant")
def literal(
    *,
    value: Node | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
    site: CallSite,
) -> Node:
    if value is not None:
        return value
    if (floats := value_floats if value_float is None else value_float) is not None:
        return constant(floats, site.dtype(TensorProto.FLOAT))
    return constant(value_ints if value_int is None else value_int, np.int64)


@converter("ConstantOfShape")
def constant_of_shape(shape: Static, *, value: Node | None = None, site: CallSite) -> Node:
    fill = uniform(0, (), site.dtype(TensorProto.FLOAT)) if value is None else value
    return ops.broadcast_to(ops.reshape(fill, ()), shape)


@converter("Range")
def range_(start: Node, limit: Static, delta: Static, stash_type: int = 1) -> Node:
    first, step = static_value(start).item(), np.asarray(delta).item()
    count = max(math.ceil((np.asarray(limit).item() - first) / step), 0)
    check_limit("it", "numbers", count, MAX_STATIC_INDICES)
    return constant(first + np.arange(count) * step, start.dtype)


@converter("EyeLike")
def eye_like(x: Node, *, dtype: int = 0, k: int = 0, site: CallSite) -> Node:
    rows, columns = x.shape
    return ops.eye(rows, columns, k, site.dtype(dtype) if dtype else x.dtype)


@converter("OneHot")
def one_hot(indices: Node, depth: Static, values: Node, axis: int = -1) -> Node:
    """One-hot encode `indices`. An index out of range gives only the off value."""
    classes = int(np.asarray(depth).item())
    axis = normalise_axis("it", axis, indices.shape, new=True)
    indices = ops.expand_dims(ops.astype(indices, np.int64), axis)
    indices = ops.where(indices < 0, indices + classes, indices)
    return ops.where(indices == positions(classes, axis, indices.ndim), values[1], values[0])
