"""Matrix products."""

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.graph.forms import Tuned
from netcli.graph.samples import Sample, normal
from netcli.ops.declare import composite, primitive, promote


@primitive(
    meaning=np.matmul,
    form=Tuned(),
    pullback=lambda cotangent, result, a, b: [
        _batched_product(cotangent, ops.matrix_transpose(b)),
        _batched_product(ops.matrix_transpose(a), cotangent),
    ],
)
def _batched_product(a: Node, b: Node, /) -> Node:
    """The products of two equally shaped stacks of matrices."""
    return Node.of(_batched_product, [a, b], (*a.shape[:-1], b.shape[-1]), a.dtype)


batched_product = _batched_product


@composite(
    samples=[
        Sample(normal(7, 5), normal(5, 19)),
        Sample(normal(4, 3), normal(2, 4), transpose_a=True, transpose_b=True),
        Sample(normal(2, 1, 3, 4), normal(3, 4, 2)),
        Sample(normal(2, 3, 4), normal(4)),
    ]
)
def matmul(a: Node, b: Node, /, transpose_a: bool = False, transpose_b: bool = False) -> Node:
    """The matrix product. Leading axes broadcast; a vector is a row on the left, else a column."""
    a, b = promote([a, b], "number")
    a = ops.matrix_transpose(a) if transpose_a else a
    b = ops.matrix_transpose(b) if transpose_b else b
    mismatch = ShapeError(f"matmul cannot multiply the shape {a.shape} by {b.shape}")
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise mismatch
    depth, columns = a.shape[-1], b.shape[-1:] if b.ndim > 1 else ()
    if b.ndim <= 2:  # one matrix for the whole stack makes one tall product
        tall = ops.reshape(a, (int(np.prod(a.shape[:-1])), depth))
        product = _batched_product(tall, ops.reshape(b, (depth, *(columns or [1]))))
        return ops.reshape(product, a.shape[:-1] + columns)
    try:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise mismatch from None
    rows = a.shape[-2:-1]
    left = ops.broadcast_to(a, (*stack, *(rows or [1]), depth))
    product = _batched_product(left, ops.broadcast_to(b, (*stack, depth, *columns)))
    return ops.reshape(product, stack + rows + columns)
