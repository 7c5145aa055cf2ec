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
from netcli.ops.attention import attend as attend_by_head
from netcli.ops.gather_scatter import gather, positions
from netcli.ops.streams import first_row, is_training, key_to_draw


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

    if mask is not None:
        keys = key.shape[1]
        mask = ops.reshape(visible(mask, batch, (keys,), (steps, keys)), (batch, -1, keys))
    seed = rows = None
    if dropout and is_training():
        seed, rows = key_to_draw("dropout"), positions(batch)
        rows = rows if (first := first_row()) is None else rows + first
    operands = (ops.reshape(z, (*z.shape[:2], -1, depth)) for z in (query, key, value))
    mixed = attend_by_head(*operands, mask, seed, rows, causal, depth**-0.5, dropout)
    return ops.reshape(mixed, query.shape)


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
