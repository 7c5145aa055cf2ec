"""Export rules for sequential ops: cumulative sums, recurrences, sorts and elimination."""

import math

import numpy as np

from netcli import ops
from netcli.graph import Node
from netcli.interchange.onnx_export.operators import integers, operator, operator_like, rule, widen
from netcli.ops.gather_scatter import positions
from netcli.ops.loops import repeat
from netcli.ops.shapes import move_axis


@rule("_running_sum")
def running_sum(node: Node, x: Node) -> Node:
    wide = ops.astype(x, np.float64 if x.is_float else np.int64)
    return ops.astype(operator_like(wide, "CumSum", wide, integers(-1)), node.dtype)


@rule("_recurrence")
def recurrence(node: Node, factors: Node, terms: Node) -> Node:
    def step(carries: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
        total = slices[0] * carries[0] + slices[1]
        return [total], [total]

    length = terms.shape[-1]
    factors = ops.where(positions(length) == 0, 0, factors)  # the first is never read
    rows = [move_axis(x, -1, 0) for x in (factors, terms)]
    _, (totals,) = repeat(step, [ops.zeros_like(terms[..., 0])], rows, length, False)
    return move_axis(totals, 0, -1)


def _argsort(x: Node) -> Node:
    return operator("TopK", [x, integers(x.shape[-1:])], x.shape, np.int64, largest=0)


@rule("_order")
def order(node: Node, x: Node) -> Node:
    """Argsort with `TopK`. ONNX does not order NaN, so a second stable sort moves it last."""
    if x.is_float:
        by_value = _argsort(ops.where(ops.isnan(x), math.inf, x))
        is_nan = ops.take_along_axis(widen(ops.isnan(x)), by_value)
        found = ops.take_along_axis(by_value, _argsort(is_nan))
    else:
        found = _argsort(widen(x))
    return ops.broadcast_to(ops.expand_dims(found, -2), node.shape)


@rule("_factors")
def factors(node: Node, x: Node) -> Node:
    """Eliminate with complete pivoting, writing each swap and subtraction as a matrix product."""
    size = x.shape[-1]
    rows, columns = positions(size, 0, 2), positions(size, 1, 2)
    identity = ops.eye(size, dtype=x.dtype)

    def swap(k: Node, pivot: Node) -> Node:
        """Return the matrix that swaps two rows and negates one, which keeps the determinant."""
        sources = ops.where(rows == k, pivot, ops.where(rows == pivot, k, rows))
        matrix = ops.astype(columns == sources, x.dtype)
        return ops.where((rows == pivot) & (pivot != k), -matrix, matrix)

    def elimination_matrix(work: Node, k: Node) -> Node:
        """Return the matrix that zeroes column `k` below the diagonal."""
        corner = ops.sum(ops.where((rows == k) & (columns == k), work, 0), (-2, -1), keepdims=True)
        return identity - ops.where((rows > k) & (columns == k), ops.divide_no_nan(work, corner), 0)

    def step(carries: list[Node], slices: list[Node]) -> tuple[list[Node], list[Node]]:
        (work, left, right), (k,) = carries, slices
        sizes = ops.where((rows >= k) & (columns >= k), abs(work), -1)
        largest = ops.argmax(ops.reshape(sizes, (*x.shape[:-2], 1, -1)), -1, keepdims=True)
        down, across = swap(k, largest // size), swap(k, largest % size)
        work = ops.matmul(down @ work, across, transpose_b=True)
        below, beside = (
            elimination_matrix(work, k),
            elimination_matrix(ops.matrix_transpose(work), k),
        )
        work = ops.where((rows == k) != (columns == k), 0, below @ work)
        return [work, below @ down @ left, beside @ across @ right], []

    start = ops.broadcast_to(identity, x.shape)
    last, _ = repeat(step, [x, start, start], [positions(size)], size, False)
    return ops.stack(last, -3)
