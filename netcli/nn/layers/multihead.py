"""Multi-head attention (Vaswani and others, 2017)."""

from typing import Annotated

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.nn.declare import Doc, layer
from netcli.nn.layers.arguments import Bias, Init, Length, Rate
from netcli.nn.layers.inputs import require_features, require_sequences, visible, written
from netcli.nn.layers.weights import linear
from netcli.nn.scope import Scope
from netcli.ops.indexing import diagonal_offsets


@layer
def attention(
    scope: Scope,
    x: Node,
    context: Node | None = None,
    /,
    heads: Annotated[Length, Doc("The number of heads, which must divide the width.")] = 1,
    causal: Annotated[bool, Doc("Whether to mask later steps.")] = False,
    mask: Annotated[
        Node | None,
        Doc("A formula, true for keys to attend to: (batch, keys) or (batch, queries, keys)."),
    ] = None,
    bias: Bias = True,
    dropout: Annotated[Rate, Doc("The fraction of attention weights to drop.")] = 0.0,
    init: Init = "glorot_uniform",
) -> Node:
    """Each step attends to the steps of its own sequence, or to those of a second input."""
    context = x if context is None else context
    _check(x, context, heads)
    batch, _, width = x.shape

    def project(name: str, source: Node) -> Node:
        return linear(scope, source, width, bias, init, f"{name}_")

    def by_head(steps: Node) -> Node:
        return ops.permute_dims(
            ops.reshape(steps, (batch, -1, heads, width // heads)), (0, 2, 1, 3)
        )

    query = by_head(project("query", x))
    key, value = by_head(project("key", context)), by_head(project("value", context))
    scores = ops.matmul(query, key, transpose_b=True) * (width // heads) ** -0.5
    # Not `ops.attention`, which does not expose the weights that dropout needs.
    mixed = ops.dropout(_weights(scores, causal, mask), dropout) @ value
    return project("output", ops.reshape(ops.permute_dims(mixed, (0, 2, 1, 3)), x.shape))


def _check(x: Node, context: Node, heads: int) -> None:
    require_features(x)
    require_sequences(x)
    if context.ndim != 3 or context.dtype.kind in "iu":
        raise ShapeError(
            "its second input needs rows of shape (steps, features) of real numbers, but has "
            f"{written(context.shape[1:])} of {context.dtype}; indices need `embedding` first"
        )
    if x.shape[-1] % heads:
        raise ShapeError(f"{heads} heads must divide the width of {x.shape[-1]}")


def _weights(scores: Node, causal: bool, mask: Node | None) -> Node:
    """Return the attention weights. A query with every key masked gets zeros."""
    batch, _, queries, keys = scores.shape
    lowest = float(np.finfo(scores.dtype).min)  # finite, so that such a query makes no NaN
    causal_mask = diagonal_offsets(queries, keys) <= 0
    if mask is None:
        return ops.softmax(ops.where(causal_mask, scores, lowest) if causal else scores)
    attends = ops.reshape(visible(mask, batch, (keys,), (queries, keys)), (batch, 1, -1, keys))
    attends = attends & causal_mask if causal else attends
    return ops.where(attends, ops.softmax(ops.where(attends, scores, lowest)), 0)
