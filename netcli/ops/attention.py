"""Scaled dot-product attention (Vaswani and others, 2017)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, ShapeError
from netcli.graph.samples import Sample, booleans, normal
from netcli.ops.arguments import as_real
from netcli.ops.declare import composite
from netcli.ops.gather_scatter import positions
from netcli.ops.indexing import diagonal_offsets
from netcli.ops.promotion import common_shape, promote
from netcli.ops.random import drop, mix
from netcli.ops.shapes import broadcasts_to
from netcli.ops.signatures import Unpromoted


def _by_group(x: Node, groups: int) -> Node:
    """Rearrange (batch, steps, heads, depth) as (batch, group, its heads' steps, depth)."""
    batch, steps, heads, depth = x.shape
    by_head = ops.permute_dims(x, (0, 2, 1, 3))
    return ops.reshape(by_head, (batch, groups, heads // groups * steps, depth))


def _by_step(x: Node, like: Node) -> Node:
    """Undo `_by_group`, for an array with the steps and heads of `like`."""
    batch, steps, heads, _ = like.shape
    return ops.permute_dims(ops.reshape(x, (batch, heads, steps, x.shape[-1])), (0, 2, 1, 3))


def _weights(query: Node, key: Node, mask: Node | None, causal: bool, scale: float) -> Node:
    """Return (batch, heads, queries, keys). A query with every key masked gets zeros."""
    (batch, queries, heads, _), (_, keys, groups, _) = query.shape, key.shape
    scores = ops.matmul(_by_group(query, groups), _by_group(key, groups), transpose_b=True)
    scores = ops.reshape(scores, (batch, heads, queries, keys)) * scale
    lowest = float(np.finfo(scores.dtype).min)  # finite, so that such a query makes no NaN
    is_past = diagonal_offsets(queries, keys) <= 0
    if mask is None:
        return ops.softmax(ops.where(is_past, scores, lowest) if causal else scores)
    attends = mask[:, None] & is_past if causal else mask[:, None]
    return ops.where(attends, ops.softmax(ops.where(attends, scores, lowest)), 0)


def _dropped(weights: Node, seed: Node | None, rows: Node | None, rate: float) -> Node:
    if seed is None or rows is None:
        return weights
    count = math.prod(weights.shape[1:])
    bits = mix(seed, rows[:, None] * count + positions(count))
    return drop(weights, ops.reshape(bits, weights.shape), rate)


def optional_inputs(given: Sequence[Node]) -> tuple[Node | None, Node | None, Node | None]:
    """Return the mask, the seed and the rows, from those that a node has among its inputs."""
    has_mask, has_noise = len(given) % 2, len(given) > 1
    seed, rows = given[-2:] if has_noise else (None, None)
    return given[0] if has_mask else None, seed, rows


def _attend_vjp(cotangent: Node, result: Node, *inputs: Node, **settings: Any) -> list[Node | None]:
    operands = cotangent, *inputs[:3], *optional_inputs(inputs[3:])
    found = [_attend_gradient(*operands, **settings, operand=number) for number in range(3)]
    return [*found, *[None] * (len(inputs) - 3)]


@composite(pullback=_attend_vjp)
def _attend(
    query: Node,
    key: Node,
    value: Node,
    mask: Unpromoted | None,
    seed: Unpromoted | None,
    rows: Unpromoted | None,
    /,
    causal: bool,
    scale: float,
    rate: float,
) -> Node:
    """Attention on arrays of (batch, steps, heads, depth), which a backend may compute in blocks.

    Groups of query heads may share a head of keys and values. `mask` is (batch or 1, queries or 1,
    keys). Dropout at `rate` needs a `seed`, and the `rows` that these are in the whole batch.
    """
    weights = _dropped(_weights(query, key, mask, causal, scale), seed, rows, rate)
    values = _by_group(value, key.shape[2])
    return _by_step(_stack_groups(weights, key) @ values, query)


def _stack_groups(weights: Node, key: Node) -> Node:
    (batch, heads, queries, keys), groups = weights.shape, key.shape[2]
    return ops.reshape(weights, (batch, groups, heads // groups * queries, keys))


@composite()
def _attend_gradient(
    cotangent: Node,
    query: Node,
    key: Node,
    value: Node,
    mask: Unpromoted | None,
    seed: Unpromoted | None,
    rows: Unpromoted | None,
    /,
    causal: bool,
    scale: float,
    rate: float,
    operand: int,
) -> Node:
    """The gradient of `_attend` for the query, the key or the value: `operand` 0, 1 or 2."""
    weights, groups = _weights(query, key, mask, causal, scale), key.shape[2]
    outer = _by_group(cotangent, groups)
    if operand == 2:
        kept = _stack_groups(_dropped(weights, seed, rows, rate), key)
        return _by_step(ops.matmul(kept, outer, transpose_a=True), value)
    inner = ops.matmul(outer, _by_group(value, groups), transpose_b=True)
    inner = _dropped(ops.reshape(inner, weights.shape), seed, rows, rate)
    by_score = weights * (inner - ops.sum(inner * weights, -1, keepdims=True)) * scale
    by_score = _stack_groups(by_score, key)
    if operand == 0:
        return _by_step(by_score @ _by_group(key, groups), query)
    return _by_step(ops.matmul(by_score, _by_group(query, groups), transpose_a=True), key)


attend, attend_gradient = _attend, _attend_gradient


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
    stack = common_shape("attention", *(shape[:-2] for shape in shapes))
    query, key, value = promote([query, key, value], "float")
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else scale
    scored = (
        *common_shape("attention", query.shape[:-2], key.shape[:-2]),
        shapes[0][-2],
        shapes[1][-2],
    )
    if mask is not None and (mask.dtype != bool or not broadcasts_to(mask.shape, scored)):
        raise ShapeError(f"attention needs a bool mask that broadcasts to {scored}, not {mask}")

    def as_batch(x: Node, leading: tuple[int, ...] = stack) -> Node:
        matrix = x.shape[-2:]
        return ops.reshape(ops.broadcast_to(x, leading + matrix), (math.prod(leading), *matrix))

    if mask is not None:
        mask = ops.broadcast_to(mask, common_shape("attention", mask.shape, (1, scored[-1])))
        mask = as_batch(mask, stack if math.prod(mask.shape[:-2]) != 1 else mask.shape[:-2])
    operands = (as_batch(x)[:, :, None] for x in (query, key, value))
    scale = as_real("attention", "the scale", scale)
    mixed = _attend(*operands, mask, None, None, bool(causal), scale, 0.0)
    return ops.reshape(mixed, (*stack, scored[-2], value.shape[-1]))
