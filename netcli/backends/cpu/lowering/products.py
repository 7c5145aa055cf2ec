"""Matrix products, lowered to `contraction`.

A contraction reads its operands through strides, so a transpose or the windows of a convolution
cost no copy: there is no im2col buffer.
"""

import math

import numpy as np

from netcli import ops
from netcli.backends.cpu.lowering.packing import pack_left, pack_right
from netcli.backends.cpu.lowering.tiling import choose_tiling
from netcli.compiler.fusion import storage
from netcli.compiler.partial_sums import choose_blocks, split_blocks
from netcli.compiler.strides import Layout, extent_of, resolve_strides
from netcli.graph import Node, Op, Rules, Shape, ShapeError
from netcli.graph.forms import Part, Tuned
from netcli.ops.linear_algebra import batched_product
from netcli.ops.loops import scan
from netcli.ops.shapes import move_axis

PAIRS = np.dtype(np.uint32)  # of bfloat16 numbers; no graph has this dtype before it is lowered
MAX_DEPTH = 1024  # so that a panel of the right operand stays in the second-level cache
MIN_DEPTH = 32  # with less, a tile's prologue and epilogue dominate
BATCH_PARTS = 16  # enough to split among threads
CACHED_ELEMENTS = 2**17  # that a second-level cache holds


products, reused = Rules(), Rules()


def _contraction(left: Node, right: Node, shape: Shape, /, **attributes: object) -> Node:
    dtype = np.dtype(np.float32) if left.dtype == PAIRS else left.dtype
    return Node.of(contraction, [left, right], shape, dtype, **attributes)


contraction = Op(
    "_contraction",
    "result[stack, row, inner, column] is the sum over the depth of "
    "left[stack, row, inner, depth] * right[stack, inner, depth, column].",
    _contraction,
    form=Tuned(has_epilogue=True),
)


def contract(
    left: Node, right: Node, stacked: int = 0, inner: int = 0, is_reused: bool = False
) -> Node:
    """Multiply (*stack, *rows, *inner, *depth) by (*stack, *inner, *depth, columns).

    `stacked` and `inner` are the numbers of such axes. The inner ones follow the rows in the
    result. `is_reused` says that `right` is the same in many runs.
    """
    shared, deep = right.ndim - 1 - stacked, right.ndim - 1 - stacked - inner
    if left.shape[:stacked] + left.shape[-shared:] != right.shape[:-1] or left.dtype != right.dtype:
        raise ShapeError(f"{left} and {right} do not contract")
    shape = (*left.shape[:-deep], right.shape[-1])
    a, b = resolve_strides(left), resolve_strides(right)
    first = Layout(
        a.start, a.axes[:stacked], a.axes[-shared:-deep], a.axes[-deep:], a.axes[stacked:-shared]
    )
    second = Layout(
        b.start, b.axes[:stacked], b.axes[stacked : -deep - 1], b.axes[-deep - 1 : -1], b.axes[-1:]
    )
    parts = _count_splits(first, a.memory.size + b.memory.size, math.prod(shape))
    if parts > 1:
        place = 0 if _is_over_batch(first) else stacked
        return _split_k(left, right, stacked, inner, parts, place, is_reused)
    rows, depth, matrices = map(extent_of, (first.across, first.depth, first.inner))
    tiling = choose_tiling(rows, depth, shape[-1], matrices, left.dtype.itemsize)
    left, first = pack_left(a.memory, first, tiling, columns=shape[-1])
    right, second = pack_right(b.memory, second, tiling, rows, is_reused)
    return contraction(left, right, shape, left=first, right=second, tiling=tiling)


def _is_over_batch(left: Layout) -> bool:
    """Return whether the depth is outermost in memory, as in a weight's gradient."""
    deep, others = (
        max((axis.stride for axis in axes if axis.extent > 1), default=0)
        for axes in (left.depth, left.stack + left.inner + left.across)
    )
    return 0 < others < deep


def _count_splits(left: Layout, operands: int, result: int) -> int:
    """Return how many partial products to split the depth into (split-K).

    Splitting the batch lets each thread sum the rows that it computed while they are in cache. The
    partial products must be smaller than the operands, and much smaller if they overflow the cache.
    """
    depth = extent_of(left.depth)
    if not _is_over_batch(left):
        return min(math.ceil(depth / MAX_DEPTH), operands // (2 * result))
    wanted = max(BATCH_PARTS, 2 * operands // CACHED_ELEMENTS)
    room = max(min(operands // 2, CACHED_ELEMENTS), operands // 4)
    parts = max(1, min(wanted, depth // MIN_DEPTH, room // result))
    return 1 << (parts.bit_length() - 1)  # as most batches divide by a power of two


def _split_k(
    left: Node, right: Node, stacked: int, inner: int, parts: int, place: int, is_reused: bool
) -> Node:
    """Contract as a sum over blocks of the outermost depth axis, stacked at axis `place`."""
    axis = next(i for i in range(stacked + inner, right.ndim) if right.shape[i] > 1)
    left_axis = axis + left.ndim - (right.ndim - 1)
    blocks = choose_blocks(right.shape[axis], math.ceil(right.shape[axis] / parts))
    left_blocks, left_rest = split_blocks(left, left_axis, *blocks)
    right_blocks, right_rest = split_blocks(right, axis, *blocks)
    stacks = move_axis(left_blocks, left_axis, place), move_axis(right_blocks, axis, place)
    partial = contract(*stacks, stacked + 1, inner, is_reused)
    if place == 0 and partial.size > 4 * CACHED_ELEMENTS and blocks[0] % BATCH_PARTS == 0:
        # Each thread sums its own parts first, so that only a few leave the fusion group.
        partial = ops.sum(ops.reshape(partial, (BATCH_PARTS, -1, *partial.shape[1:])), 1)
    total = ops.sum(partial, place)
    return total + contract(left_rest, right_rest, stacked, inner) if right_rest.size else total


@products.rule(example=lambda x: batched_product(x[:1], ops.matrix_transpose(x)))
def few_dot_products(node: Node) -> Node | None:
    """Use plain dot products for a few rows, where packing a transpose would cost more.

    Each row reads the right operand again, which suits the small matrices of a stack better.
    """
    if node.op is not batched_product or node.shape[-2] > (2 if node.ndim == 2 else 4):
        return None
    left, right = node.inputs
    if resolve_strides(right).axes[-2].stride != 1 or resolve_strides(left).axes[-1].stride != 1:
        return None
    return ops.sum(left[..., None, :] * ops.matrix_transpose(right)[..., None, :, :], -1)


def _after_loop_example(x: Node) -> Node:
    x = ops.tile(x, (4, 1))
    _, states = scan(lambda state, row: (state * row, state), x, ops.stack([x] * 3))
    return batched_product(ops.reshape(states, (-1, 6)).T, ops.reshape(states, (-1, 6)))


@products.rule(example=_after_loop_example)
def sum_loop_by_rows(node: Node) -> Node | None:
    """Sum a recurrence's gradient over steps first, so each thread reads the rows that it wrote."""
    if node.op is not batched_product or node.ndim != 2:
        return None
    left, right = node.inputs
    stacked = storage(right)
    if not isinstance(stacked.op.form, Part) or stacked.ndim < 3:
        return None
    if math.prod(steps := stacked.shape[:2]) != right.shape[0] or steps[1] < BATCH_PARTS:
        return None
    return contract(
        ops.permute_dims(ops.reshape(left, (-1, *steps)), (0, 2, 1)),
        ops.permute_dims(ops.reshape(right, (*steps, -1)), (1, 0, 2)),
    )


@reused.rule(example=lambda x: batched_product(x, ops.matrix_transpose(x)))
def pack_weight_once(node: Node) -> Node | None:
    """Pack a recurrence's or a prediction's weight however few the rows, as that runs only once."""
    if node.op is not batched_product or node.ndim != 2:
        return None
    return contract(node.inputs[0], node.inputs[1], is_reused=True)


@products.rule(example=lambda x: batched_product(x, ops.matrix_transpose(x)))
def lower_product(node: Node) -> Node | None:
    if node.op is not batched_product:
        return None
    return contract(node.inputs[0], node.inputs[1], stacked=node.ndim - 2)
