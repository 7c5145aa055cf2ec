"""Matrix products, lowered to `contraction`, with a copy into `panels` where that pays.

A contraction reads its operands through strides, so a transpose or the windows of a convolution
cost no copy: there is no im2col buffer.
"""

import math
from typing import NamedTuple

from netcli import ops
from netcli.backends.cpu.lowering.strides import Axes, Axis, contiguous, extent_of, merged, strided
from netcli.backends.cpu.lowering.tiling import Tiling, choose_tiling
from netcli.compiler.partials import blocked, cut
from netcli.graph import Node, Op, Rules, Shape, ShapeError
from netcli.graph.forms import Tuned
from netcli.ops.linear_algebra import batched_product
from netcli.ops.shapes import move_axis
import os
LONGEST_DEPTH = 1024  # so that a panel of the right operand stays in the second-level cache
SHORTEST_DEPTH = 32  # with less, a tile's loop does not repay its start and finish
BATCH_PARTS = 16
LEFT_WIDTH = 16  # rows in a panel of the left operand
CROWDED_BYTES = 24 * 1024  # most of a first-level cache
CACHED_PARTIALS = int(os.environ.get("CP", 2**17))
PART_ELEMENTS = 2**16  # of the operands, which then stay in the second-level cache
PARTIAL_SHARE = float(os.environ.get("PS", 2))  # the operands outweigh the partial products by this much
FEW_ROWS = int(os.environ.get("FEW", 32))  # read the right operand too seldom to repay a copy of it
NEAR_BYTES = int(os.environ.get("NEAR", 256))  # rows of a panel that lie further apart crowd into a few of a cache's sets

products = Rules()


class Layout(NamedTuple):
    """Where an operand's elements lie. `across` is its rows if on the left, else its columns."""

    start: int
    stack: Axes
    inner: Axes
    depth: Axes
    across: Axes


def _contraction(left: Node, right: Node, shape: Shape, /, **attributes: object) -> Node:
    return Node.of(contraction, [left, right], shape, left.dtype, **attributes)


contraction = Op(
    "_contraction",
    "result[stack, row, inner, column] is the sum over the depth of "
    "left[stack, row, inner, depth] * right[stack, inner, depth, column].",
    _contraction,
    form=Tuned(has_epilogue=True),
)


def _panels(x: Node, layout: Layout, count: int, width: int, lanes: int) -> Node:
    shape = extent_of(layout.stack + layout.inner), count, extent_of(layout.depth), width
    return Node.of(panels, [x], shape, x.dtype, layout=layout, lanes=lanes)


panels = Op(
    "_panels",
    "A right operand as (matrix, panel, depth, column), so that a tile reads along memory.",
    _panels,
    form=Tuned(),
)


def contract(left: Node, right: Node, stacked: int = 0, inner: int = 0) -> Node:
    """(*stack, *rows, *inner, *depth) times (*stack, *inner, *depth, columns).

    There are `stacked` axes of stack, and `inner` more that come after the rows in the result.
    """
    shared, deep = right.ndim - 1 - stacked, right.ndim - 1 - stacked - inner
    if left.shape[:stacked] + left.shape[-shared:] != right.shape[:-1] or left.dtype != right.dtype:
        raise ShapeError(f"{left} and {right} do not contract")
    shape = (*left.shape[:-deep], right.shape[-1])
    a, b = strided(left), strided(right)
    first = Layout(
        a.start, a.axes[:stacked], a.axes[-shared:-deep], a.axes[-deep:], a.axes[stacked:-shared]
    )
    second = Layout(
        b.start, b.axes[:stacked], b.axes[stacked : -deep - 1], b.axes[-deep - 1 : -1], b.axes[-1:]
    )
    parts = _parts(first, a.memory.size + b.memory.size, math.prod(shape))
    if parts > 1:
        return _by_parts(left, right, stacked, inner, parts)
    rows, depth, matrices = map(extent_of, (first.across, first.depth, first.inner))
    tiling = choose_tiling(rows, depth, shape[-1], matrices, left.dtype.itemsize)
    operands = [a.memory, b.memory]
    if _left_is_crowded(first, shape[-1], left.dtype.itemsize):
        operands[0], first = _left_in_panels(a.memory, first, tiling.lanes)
    if _right_needs_panels(second, tiling, rows, left.dtype.itemsize):
        block = tiling.block if tiling.by_columns else 1
        operands[1], second = _in_panels(b.memory, second, tiling.width, tiling.lanes, block)
    return contraction(*operands, shape, left=first, right=second, tiling=tiling)


def _left_is_crowded(left: Layout, columns: int, itemsize: int) -> bool:
    """Whether it is a transpose, of which a tile's lines would not stay in the cache."""
    (rows,), (depth,) = merged(left.across), merged(left.depth)
    if not rows or not depth or left.inner or columns < 2 * FEW_ROWS:
        return False
    run = rows[-1]
    if run.stride != 1 or run.extent < LEFT_WIDTH or (len(rows) > 1 and run.extent % LEFT_WIDTH):
        return False
    # Lines that lie a power of two apart compete for a few of the cache's sets.
    return extent_of(depth) * max(64, math.gcd(depth[-1].stride * itemsize, 4096)) > CROWDED_BYTES


def _left_in_panels(memory: Node, left: Layout, lanes: int) -> tuple[Node, Layout]:
    """Each run of neighbouring rows is packed as if it were the columns of a right operand."""
    ((*runs, run),) = merged(left.across)
    source = left._replace(inner=tuple(runs), across=(run,))
    packed, layout = _in_panels(memory, source, LEFT_WIDTH, lanes)
    return packed, layout._replace(inner=(), across=layout.inner + layout.across)


def _right_needs_panels(right: Layout, tiling: Tiling, rows: int, itemsize: int) -> bool:
    (columns,) = right.across
    if columns.stride != 1 or columns.extent < tiling.width:
        return True
    stride = next((abs(axis.stride) for axis in reversed(right.depth) if axis.extent > 1), 0)
    is_scattered = stride > tiling.width and stride * itemsize > NEAR_BYTES
    return is_scattered and rows > FEW_ROWS and extent_of(right.depth) > FEW_ROWS


def _in_panels(
    memory: Node, source: Layout, width: int, lanes: int, block: int = 1
) -> tuple[Node, Layout]:
    """The panels fill whole blocks, which are then equal slabs."""
    depth = extent_of(source.depth)
    count = block * math.ceil(extent_of(source.across) / (block * width))
    outer = contiguous([axis.extent for axis in source.stack + source.inner], count * depth * width)
    down = contiguous([axis.extent for axis in source.depth], width)
    across = Axis(count, depth * width), Axis(width, 1)
    layout = Layout(0, outer[: len(source.stack)], outer[len(source.stack) :], down, across)
    return panels(memory, source, count, width, lanes), layout


def _parts(left: Layout, operands: int, result: int) -> int:
    """Into how many partial products to cut the depth.

    Where it runs over the batch, as in a weight's gradient, parts let each thread sum the rows
    that it made itself, while they are in its cache.
    """
    depth = extent_of(left.depth)
    deep, others = (
        max((axis.stride for axis in axes if axis.extent > 1), default=0)
        for axes in (left.depth, left.stack + left.inner + left.across)
    )
    # Partial products must not outweigh the operands.
    if not 0 < others < deep:
        return min(math.ceil(depth / LONGEST_DEPTH), operands // (2 * result))
    wanted = max(BATCH_PARTS, operands // PART_ELEMENTS)
    room = max(min(operands / PARTIAL_SHARE, CACHED_PARTIALS), operands // 16)
    parts = max(1, min(wanted, depth // SHORTEST_DEPTH, int(room // result)))
    return 1 << (parts.bit_length() - 1)  # as most batches divide by a power of two


def _by_parts(left: Node, right: Node, stacked: int, inner: int, parts: int) -> Node:
    """The contraction as a sum over blocks of its outermost axis of depth."""
    axis = next(i for i in range(stacked + inner, right.ndim) if right.shape[i] > 1)
    left_axis = axis + left.ndim - (right.ndim - 1)
    blocks = cut(right.shape[axis], math.ceil(right.shape[axis] / parts))
    left_blocks, left_rest = blocked(left, left_axis, *blocks)
    right_blocks, right_rest = blocked(right, axis, *blocks)
    partial = contract(
        move_axis(left_blocks, left_axis, 0), move_axis(right_blocks, axis, 0), stacked + 1, inner
    )
    total = ops.sum(partial, 0)
    return total + contract(left_rest, right_rest, stacked, inner) if right_rest.size else total


@products.rule(example=lambda x: batched_product(x[:1], ops.matrix_transpose(ops.tile(x, (1, 1)))))
def few_dot_products(node: Node) -> Node | None:
    """Transposing a matrix into panels costs more than the product of one or two rows with it."""
    if node.op is not batched_product or node.shape[-2] > 2:
        return None
    left, right = node.inputs
    if strided(right).axes[-2].stride != 1 or strided(left).axes[-1].stride != 1:
        return None
    return ops.sum(left[..., None, :] * ops.matrix_transpose(right)[..., None, :, :], -1)


@products.rule(example=lambda x: batched_product(x, ops.matrix_transpose(x)))
def lower_product(node: Node) -> Node | None:
    if node.op is not batched_product:
        return None
    return contract(node.inputs[0], node.inputs[1], stacked=node.ndim - 2)
