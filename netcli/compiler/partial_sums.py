"""Splits long reductions into short reductions of partial results.

The splits depend only on shapes, so a result is bit-identical for any number of threads, and its
rounding error grows like that of pairwise summation.
"""

import math

from netcli import ops
from netcli.graph import Node, Rules
from netcli.graph.forms import Reduction
from netcli.ops.arguments import replace_at
from netcli.ops.slicing import index_axis

MAX_COLUMN_LENGTH = 1024  # elements added into one accumulator
MAX_ROW_LENGTH = 4096  # longer, since each vector lane has its own accumulator
# Splitting a large batch lets each thread sum the rows that it computed while they are in cache.
MAX_BATCH_LENGTH, MIN_PARALLEL_ELEMENTS = 128, 2**15

partial_sums = Rules()


def choose_blocks(length: int, block: int) -> tuple[int, int]:
    """Return a block count and a length of at most `block`, with no remainder if possible."""
    even = next((n for n in range(block, block // 4, -1) if length % n == 0), block)
    return length // even, even


def split_blocks(x: Node, axis: int, count: int, block: int) -> tuple[Node, Node]:
    """Return `x` with `axis` split into `count` blocks of length `block`, and the remainder."""
    shape = replace_at(x.shape, axis, count, block)
    whole, rest = (
        index_axis(x, axis, slice(count * block)),
        index_axis(x, axis, slice(count * block, None)),
    )
    return ops.reshape(whole, shape), rest


def _is_long(node: Node, axes: tuple[int, ...]) -> bool:
    shape = node.inputs[0].shape
    along_rows = math.prod(shape[axes[-1] + 1 :]) == 1
    length = math.prod(shape[axis] for axis in axes)
    if along_rows:
        return length > MAX_ROW_LENGTH
    is_over_batch = math.prod(shape[: axes[0]]) == 1 and math.prod(shape) >= MIN_PARALLEL_ELEMENTS
    return length > (MAX_BATCH_LENGTH if is_over_batch else MAX_COLUMN_LENGTH)


@partial_sums.rule(
    example=lambda x: ops.sum(ops.broadcast_to(x, (500, 4, 6)), keepdims=True).expansion
)
def reduce_inner_axes_first(node: Node) -> Node | None:
    """Split a long reduction between its axes, which keeps the index arithmetic simple."""
    axes = node.attributes["axes"] if isinstance(node.op.form, Reduction) else ()
    if len(axes) < 2 or not _is_long(node, axes):
        return None
    outer = next((i for i in range(1, len(axes)) if not _is_long(node, axes[i:])), len(axes) - 1)
    result: Node = node.op(node.op(node.inputs[0], axes[outer:]), axes[:outer])
    return result


@partial_sums.rule(
    example=lambda x: ops.sum(ops.broadcast_to(x, (2003, 4, 6)), 0, keepdims=True).expansion
)
def split_long_axis(node: Node) -> Node | None:
    """Split a long reduction over one axis into blocks of about its square root."""
    form = node.op.form
    if not isinstance(form, Reduction) or not _is_long(node, node.attributes["axes"]):
        return None
    (x,), (axis,) = node.inputs, node.attributes["axes"]
    block = min(MAX_COLUMN_LENGTH, 2 * math.isqrt(x.shape[axis]))
    blocks, rest = split_blocks(x, axis, *choose_blocks(x.shape[axis], block))
    total = ops.reshape(node.op(node.op(blocks, (axis + 1,)), (axis,)), node.shape)
    return form.combine(total, node.op(rest, (axis,))) if rest.size else total
