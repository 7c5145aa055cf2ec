"""Long sums become short sums of partial results.

The cuts depend on shapes alone, so a result is bit-identical for any number of threads, and its
rounding error grows like that of pairwise summation.
"""

import math

from netcli import ops
from netcli.graph import Node, Rules
from netcli.graph.forms import Reduction
from netcli.ops.arguments import replace_at
from netcli.ops.slicing import index_axis

LONGEST_COLUMN = 1024  # elements that one running total takes
LONGEST_ROW = 4096  # more, since each vector lane keeps its own total
# Parts of a large batch let each thread sum the rows that it made, while they are in its cache.
LONGEST_BATCH, SHARED_ELEMENTS = 128, 2**15

partials = Rules()


def cut(length: int, block: int) -> tuple[int, int]:
    """A number of blocks and their length, at most `block`, leaving no remainder if that can be."""
    even = next((n for n in range(block, block // 4, -1) if length % n == 0), block)
    return length // even, even


def blocked(x: Node, axis: int, count: int, block: int) -> tuple[Node, Node]:
    """`x` with `axis` split into `count` blocks, and what is left over."""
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
        return length > LONGEST_ROW
    is_over_batch = math.prod(shape[: axes[0]]) == 1 and math.prod(shape) >= SHARED_ELEMENTS
    return length > (LONGEST_BATCH if is_over_batch else LONGEST_COLUMN)


@partials.rule(example=lambda x: ops.sum(ops.broadcast_to(x, (500, 4, 6)), keepdims=True).expansion)
def inner_axes_first(node: Node) -> Node | None:
    """Cutting between axes keeps the index arithmetic of the input simple."""
    axes = node.attributes["axes"] if isinstance(node.op.form, Reduction) else ()
    if len(axes) < 2 or not _is_long(node, axes):
        return None
    outer = next((i for i in range(1, len(axes)) if not _is_long(node, axes[i:])), len(axes) - 1)
    result: Node = node.op(node.op(node.inputs[0], axes[outer:]), axes[:outer])
    return result


@partials.rule(
    example=lambda x: ops.sum(ops.broadcast_to(x, (2003, 4, 6)), 0, keepdims=True).expansion
)
def blocks_of_one_axis(node: Node) -> Node | None:
    """About as many blocks as each has elements."""
    form = node.op.form
    if not isinstance(form, Reduction) or not _is_long(node, node.attributes["axes"]):
        return None
    (x,), (axis,) = node.inputs, node.attributes["axes"]
    block = min(LONGEST_COLUMN, 2 * math.isqrt(x.shape[axis]))
    blocks, rest = blocked(x, axis, *cut(x.shape[axis], block))
    total = ops.reshape(node.op(node.op(blocks, (axis + 1,)), (axis,)), node.shape)
    return form.combine(total, node.op(rest, (axis,))) if rest.size else total
