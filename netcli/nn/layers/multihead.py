"""Multi-head attention (Vaswani and others, 2017)."""

from typing import Annotated

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, ShapeError, constant
from netcli.nn.declare import Doc, layer
from netcli.nn.layers.arguments import Bias, Init, Length, Positive, Rate
from netcli.nn.layers.inputs import require_features, require_sequences, visible, written
from netcli.nn.layers.weights import linear
from netcli.nn.scope import Scope
from netcli.ops.gather_scatter import gather, positions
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
    kv_heads: Annotated[
        Length | None,
        Doc("The heads of keys and values, each shared by a group of queries. By default `heads`."),
    ] = None,
    rotary: Annotated[
        Positive | None, Doc("Adds rotary position embeddings with this base, such as 10000.")
    ] = None,
) -> Node:
    """Each step attends to the steps of its own sequence, or to those of a second input."""
    context = x if context is None else context
    _check(x, context)
    depth = _depth(x.shape[-1], heads)
    query = linear(scope, x, heads * depth, bias, init, "query_")
    key, value = (
        linear(scope, context, (kv_heads or heads) * depth, bias, init, prefix)
        for prefix in ("key_", "value_")
    )
    if rotary:
        query, key = (rotate(scope, z, rotary_frequencies(rotary, depth)) for z in (query, key))
    mixed = attend(scope, query, key, value, heads, causal, mask, dropout)
    return linear(scope, mixed, x.shape[-1], bias, init, "output_")


def attend(
    scope: Scope,
    query: Node,
    key: Node,
    value: Node,
    heads: int,
    causal: bool = False,
    mask: Node | None = None,
    dropout: float = 0.0,
) -> Node:
    """Attention over projections of shape (batch, steps, heads * depth).

    With narrower keys and values, this is grouped-query attention (Ainslie and others, 2023).
    """
    batch, steps, width = query.shape
    depth = _depth(width, heads)
    if heads % (kv_heads := key.shape[-1] // depth):
        raise ShapeError(f"{kv_heads} heads of keys and values must divide the {heads} heads")
    if cache := scope.cache:
        key, value = (
            cache.extend(f"{scope.path}key", key),
            cache.extend(f"{scope.path}value", value),
        )
        is_past = positions(cache.capacity, dtype=np.int32) <= cache.positions(steps)[:, None]
        causal, mask = False, is_past[None]

    def by_head(z: Node) -> Node:
        return ops.permute_dims(ops.reshape(z, (*z.shape[:2], -1, depth)), (0, 2, 1, 3))

    def in_groups(z: Node, count: int) -> Node:  # the queries of a group are stacked, as steps are
        return z if z.shape[1] == count else ops.reshape(z, (batch, count, -1, z.shape[-1]))

    scores = ops.matmul(in_groups(by_head(query), kv_heads), by_head(key), transpose_b=True)
    # Not `ops.attention`, which does not expose the weights that dropout needs.
    weights = ops.dropout(_weights(in_groups(scores, heads) * depth**-0.5, causal, mask), dropout)
    mixed = in_groups(in_groups(weights, kv_heads) @ by_head(value), heads)
    return ops.reshape(ops.permute_dims(mixed, (0, 2, 1, 3)), query.shape)


def rotary_frequencies(base: float, depth: int) -> Array:
    """Return the radians by which each pair of a head's features turns from step to step."""
    if depth % 2 or not depth:
        raise ShapeError(f"rotary embeddings turn pairs of features, but a head has {depth}")
    return np.asarray(base ** -(np.arange(0, depth, 2) / depth))


def rotate(scope: Scope, x: Node, frequencies: Array) -> Node:
    """Apply rotary position embeddings (Su and others, 2021), which pair the halves of a head."""
    batch, steps, _ = x.shape
    angles = np.arange(scope.cache.capacity if scope.cache else steps)[:, None] * frequencies
    cosines, sines = (
        ops.reshape(_at_positions(scope, constant(table, x.dtype), steps), (steps, 1, 2, -1))
        for table in (np.tile(np.cos(angles), 2), np.hstack([-np.sin(angles), np.sin(angles)]))
    )
    halves = ops.reshape(x, (batch, steps, -1, 2, len(frequencies)))
    return ops.reshape(halves * cosines + ops.flip(halves, -2) * sines, x.shape)


def _at_positions(scope: Scope, table: Node, steps: int) -> Node:
    return gather("attention", table, scope.cache.positions(steps)) if scope.cache else table


def _check(x: Node, context: Node) -> None:
    require_features(x)
    require_sequences(x)
    if context.ndim != 3 or context.dtype.kind in "iu":
        raise ShapeError(
            "its second input needs rows of shape (steps, features) of real numbers, but has "
            f"{written(context.shape[1:])} of {context.dtype}; indices need `embedding` first"
        )


def _depth(width: int, heads: int) -> int:
    if width % heads:
        raise ShapeError(f"{heads} heads must divide the width of {width}")
    return width // heads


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
