"""Scaled dot-product attention (Vaswani and others, 2017)."""

import math

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.graph.samples import Sample, booleans, normal
from netcli.ops.arguments import as_real
from netcli.ops.declare import composite
from netcli.ops.indexing import diagonal_offsets
from netcli.ops.promotion import common_shape, promote
from netcli.ops.shapes import broadcasts_to
from netcli.ops.signatures import Unpromoted


@composite(
    samples=[
        Sample(normal(2, 2, 5, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3), causal=True),
        Sample(normal(2, 6, 4), normal(1, 2, 4), normal(1, 2, 3), mask=booleans(6, 2), scale=0.3),
    ]
)
def attention(
    query: Node,
    key: Node,
    value: Node,
    /,
    mask: Unpromoted | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Node:
    """`softmax(query @ key.T * scale) @ value`, on arrays of shape (..., heads, length, depth).

    `scale` defaults to `depth ** -0.5`. A query attends where `mask` is true, and `causal` masks
    later keys. A query with every key masked gives zeros.
    """
    shapes = query.shape, key.shape, value.shape
    if min(map(len, shapes)) < 2 or key.shape[-2:] != (value.shape[-2], query.shape[-1]):
        raise ShapeError(f"attention cannot match a query, key and value of shapes {shapes}")
    common_shape("attention", *(shape[:-2] for shape in shapes))
    query, key, value = promote([query, key, value], "float")
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    scores = ops.matmul(query, key, transpose_b=True) * as_real("attention", "the scale", scale)
    if mask is not None and (mask.dtype != bool or not broadcasts_to(mask.shape, scores.shape)):
        raise ShapeError(
            f"attention needs a bool mask that broadcasts to {scores.shape}, not {mask}"
        )
    attends = mask
    if causal:
        causal_mask = diagonal_offsets(*scores.shape[-2:]) <= 0
        attends = causal_mask if mask is None else mask & causal_mask
    if attends is None:
        return ops.softmax(scores) @ value
    masked_scores = ops.where(attends, scores, -math.inf)
    if mask is None:  # every query sees the first key
        return ops.softmax(masked_scores) @ value
    attends_any = ops.any(
        ops.broadcast_to(attends, (*attends.shape[:-1], scores.shape[-1])), -1, keepdims=True
    )
    return ops.where(attends_any, ops.softmax(ops.where(attends_any, masked_scores, 0)), 0) @ value
