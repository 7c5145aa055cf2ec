"""Ops that create arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError, as_node, uniform
from netcli.graph.samples import Sample, normal
from netcli.ops.arguments import as_integer, as_real, as_shape, is_integer
from netcli.ops.declare import composite
from netcli.ops.gather_scatter import positions
from netcli.ops.indexing import diagonal_offsets


@composite(samples=[Sample((3, 19), normal()), Sample(4, 2, dtype="int32")])
def full(shape: int | Sequence[int], value: Any, dtype: Any = None) -> Node:
    """An array filled with the scalar `value`, whose gradient is the sum of the result's."""
    value = as_node(value) if dtype is None else ops.astype(value, dtype)
    if value.ndim:
        raise ShapeError(f"full needs a scalar value, but got the shape {value.shape}")
    return ops.broadcast_to(value, as_shape("full", shape))


FILLED = (Sample((3, 19)), Sample(4, dtype="int32"))


@composite(samples=FILLED, differentiable=False)
def zeros(shape: int | Sequence[int], dtype: Any = float) -> Node:
    """An array of zeros."""
    return uniform(0, as_shape("zeros", shape), dtype)


@composite(samples=FILLED, differentiable=False)
def ones(shape: int | Sequence[int], dtype: Any = float) -> Node:
    """An array of ones."""
    return uniform(1, as_shape("ones", shape), dtype)


@composite(samples=[Sample(normal(3, 19))], differentiable=False)
def zeros_like(x: Node, /) -> Node:
    """Zeros with the shape and dtype of `x`."""
    return uniform(0, x.shape, x.dtype)


@composite(samples=[Sample(normal(3, 19))], differentiable=False)
def ones_like(x: Node, /) -> Node:
    """Ones with the shape and dtype of `x`."""
    return uniform(1, x.shape, x.dtype)


@composite(samples=[Sample(19), Sample(2, -1, -0.3), Sample(1, 9, 3, float)], differentiable=False)
def arange(start: float, stop: float | None = None, step: float = 1, dtype: Any = None) -> Node:
    """Evenly spaced values in `[start, stop)`. The arguments must be constants."""
    start, stop = (0, start) if stop is None else (start, stop)
    are_whole = all(map(is_integer, (start, stop, step)))
    start, stop, step = (
        int(x) if are_whole else as_real("arange", "its bounds and step", x)
        for x in (start, stop, step)
    )
    if step == 0 or not math.isfinite((stop - start) / step):
        raise ShapeError(f"arange cannot go from {start} to {stop} in steps of {step}")
    working = np.int64 if are_whole else np.float64
    values = positions(max(math.ceil((stop - start) / step), 0), dtype=working) * step + start
    return ops.astype(values, dtype or (np.int64 if are_whole else float))


@composite(samples=[Sample(19), Sample(2, 4, k=1, dtype="int32")], differentiable=False)
def eye(rows: int, columns: int | None = None, k: int = 0, dtype: Any = float) -> Node:
    """A matrix with ones on diagonal `k` and zeros elsewhere."""
    shape = as_shape("eye", (rows, rows if columns is None else columns))
    return ops.astype(diagonal_offsets(*shape) == as_integer("eye", "k", k), dtype)
