"""Large float32 products on bfloat16 operands, which double the rate of multiplication.

Two numbers of the depth are rounded to 8 significant bits and share a word. One instruction
multiplies both pairs, and adds them to a float32 sum.
"""

import numpy as np

from netcli import ops
from netcli.backends.cpu.lowering.products import PAIRS, contract
from netcli.compiler.strides import resolve_strides
from netcli.graph import Node, Op, Rules
from netcli.graph.forms import Elementwise
from netcli.ops.linear_algebra import batched_product
from netcli.ops.slicing import index_axis

MIN_SIDE = 64  # a smaller product gains less than rounding its operands costs

bfloat16 = Rules()

paired: Op[Node] = Op(
    "_paired",
    "Two float32 numbers, rounded to bfloat16, in one word.",
    lambda a, b: Node.of(paired, [a, b], a.shape, PAIRS),
    form=Elementwise("pair_bfloat16({0}, {1})"),
)


def _is_transposed(x: Node) -> bool:
    return resolve_strides(x).axes[-2].stride == 1


def _pair_depth(x: Node, axis: int, halves: tuple[slice, slice]) -> Node:
    """Pair the `halves` of an axis, and keep the array's order in memory."""
    first, second = (index_axis(x, axis, half) for half in halves)
    if not _is_transposed(x):
        return paired(first, second)
    return ops.matrix_transpose(paired(ops.matrix_transpose(first), ops.matrix_transpose(second)))


def _example(x: Node) -> Node:
    whole = ops.tile(ops.round(ops.astype(x, np.float32)), (32, 16))  # which bfloat16 holds exactly
    return batched_product(whole, ops.matrix_transpose(whole))


@bfloat16.rule(example=_example)
def multiply_in_bfloat16(node: Node) -> Node | None:
    if node.op is not batched_product or node.dtype != np.float32:
        return None
    (left, right), depth = node.inputs, node.inputs[0].shape[-1]
    if min(*node.shape[-2:], depth) < MIN_SIDE or depth % 2:
        return None
    # Where the depth is the batch, neighbouring rows pair up, so that threads keep their own rows.
    halves = (
        (np.s_[::2], np.s_[1::2])
        if _is_transposed(left)
        else (np.s_[: depth // 2], np.s_[depth // 2 :])
    )
    operands = _pair_depth(left, node.ndim - 1, halves), _pair_depth(right, node.ndim - 2, halves)
    return contract(*operands, stacked=node.ndim - 2)
