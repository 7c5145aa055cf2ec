"""Matrix products and related ops."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.graph.forms import Tuned
from netcli.graph.samples import Sample, indices, integers, normal
from netcli.ops.arguments import as_shape, check_matrices, is_integer, normalise_axes
from netcli.ops.convolution import with_bias
from netcli.ops.declare import composite, primitive
from netcli.ops.gather_scatter import gather, scatter_sum
from netcli.ops.promotion import common_shape, promote
from netcli.ops.signatures import Unpromoted


@primitive(
    reference=np.matmul,
    form=Tuned(),
    pullback=lambda cotangent, result, a, b: [
        _batched_product(cotangent, ops.matrix_transpose(b)),
        _batched_product(ops.matrix_transpose(a), cotangent),
    ],
)
def _batched_product(a: Node, b: Node, /) -> Node:
    """Batched matmul of two stacks of matrices with the same leading axes."""
    if a.shape[:-2] + a.shape[-1:] != b.shape[:-1] or a.dtype != b.dtype:
        raise ShapeError(f"{a} and {b} are not stacks of matrices that multiply")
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
    a, b = promote([a, b], "total")
    if (transpose_a and a.ndim < 2) or (transpose_b and b.ndim < 2):
        raise ShapeError(f"matmul transposes only matrices, but got {a.shape} and {b.shape}")
    a = ops.matrix_transpose(a) if transpose_a else a
    b = ops.matrix_transpose(b) if transpose_b else b
    mismatch = ShapeError(f"matmul cannot multiply the shape {a.shape} by {b.shape}")
    if 0 in (a.ndim, b.ndim) or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise mismatch
    depth, columns = a.shape[-1], b.shape[-1:] if b.ndim > 1 else ()
    if b.ndim <= 2:  # merge the batch axes into the rows, for one large product
        tall = ops.reshape(a, (math.prod(a.shape[:-1]), depth))
        product = _batched_product(tall, ops.reshape(b, (depth, *(columns or [1]))))
        return ops.reshape(product, a.shape[:-1] + columns)
    try:
        stack = common_shape("matmul", a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise mismatch from None
    rows = a.shape[-2:-1]
    left = ops.broadcast_to(a, (*stack, *(rows or [1]), depth))
    product = _batched_product(left, ops.broadcast_to(b, (*stack, depth, *columns)))
    return ops.reshape(product, stack + rows + columns)


@composite(
    samples=[Sample(normal(7, 5), normal(5, 19), normal(19)), Sample(normal(5), normal(5, 2))]
)
def linear(x: Node, weight: Node, /, bias: Node | None = None) -> Node:
    """`x @ weight + bias`, with `weight` laid out as (in, out)."""
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[:1]:
        raise ShapeError(
            f"linear cannot multiply the shape {x.shape} by a weight of {weight.shape}"
        )
    return with_bias("linear", x @ weight, bias)


@composite(samples=[Sample(normal(3), normal(19))])
def outer(a: Node, b: Node, /) -> Node:
    """Every product `a[i] * b[j]` of two vectors. Other arrays are flattened first."""
    return ops.reshape(a, (a.size, 1)) * ops.reshape(b, (1, b.size))


@composite(
    samples=[
        Sample(normal(2, 3, 4), normal(3, 4, 5)),
        Sample(normal(2, 3, 4), normal(4, 5, 2), axes=((0, -1), (2, 0))),
    ]
)
def tensordot(a: Node, b: Node, /, axes: int | Sequence[int | Sequence[int]] = 2) -> Node:
    """Contract the last `axes` axes of `a` with the first of `b`, or two listed sets of axes."""
    pair: Any = axes
    if is_integer(pair) and pair > min(a.ndim, b.ndim):
        raise ShapeError(f"tensordot cannot pair {axes} axes of {a.shape} and {b.shape}")
    if is_integer(pair) and pair >= 0:
        pair = range(-pair, 0), range(pair)
    if not isinstance(pair, Sequence) or len(pair) != 2:
        raise ShapeError(f"tensordot needs a number of axes or two lists of them, but got {axes}")
    left, right = (
        normalise_axes("tensordot", pair[0], a.shape),
        normalise_axes("tensordot", pair[1], b.shape),
    )
    if (depth := [a.shape[axis] for axis in left]) != [b.shape[axis] for axis in right]:
        raise ShapeError(f"tensordot cannot pair the axes {axes} of {a.shape} and {b.shape}")
    rows = [axis for axis in range(a.ndim) if axis not in left]
    columns = [axis for axis in range(b.ndim) if axis not in right]
    height, width = [a.shape[axis] for axis in rows], [b.shape[axis] for axis in columns]
    a = ops.reshape(ops.permute_dims(a, [*rows, *left]), (math.prod(height), math.prod(depth)))
    b = ops.reshape(ops.permute_dims(b, [*right, *columns]), (math.prod(depth), math.prod(width)))
    return ops.reshape(a @ b, height + width)


@composite(
    samples=[
        Sample(normal(9), integers(0, 4, 9), indices(9, into=-1), normal(3, 19), 4),
        Sample(normal(9), integers(0, 4, 9), indices(9, into=-1), normal(3), 5),
    ]
)
def sparse_matmul(
    values: Node, rows: Unpromoted, columns: Unpromoted, b: Node, /, size: int
) -> Node:
    """The matrix of height `size` with `values` at (`rows`, `columns`), times a dense `b`.

    Duplicate entries add up, so zeros can pad the list to a fixed length.
    """
    if values.ndim != 1 or not values.shape == rows.shape == columns.shape or b.ndim not in (1, 2):
        shapes = ", ".join(str(x.shape) for x in (values, rows, columns, b))
        raise ShapeError(
            f"sparse_matmul needs three vectors of one length, then a vector or a matrix, "
            f"but got {shapes}"
        )
    terms = (values if b.ndim == 1 else values[:, None]) * gather("sparse_matmul", b, columns)
    return scatter_sum("sparse_matmul", terms, rows, as_shape("sparse_matmul", [size])[0])


def diagonal(x: Node) -> Node:
    """Return the main diagonal of the last two axes."""
    height, width = x.shape[-2:]
    flat = ops.reshape(x, (*x.shape[:-2], height * width))
    return flat[..., : min(height, width) * (width + 1) : width + 1]


@composite(samples=[Sample(normal(2, 4, 4)), Sample(normal(5, 3))])
def trace(x: Node, /) -> Node:
    """The sum of the diagonal of the last two axes."""
    check_matrices("trace", x.shape)
    return ops.sum(diagonal(x), -1)
