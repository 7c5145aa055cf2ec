"""Cumulative sums and products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Array, Node, ShapeError
from netcli.graph.forms import Routine
from netcli.graph.samples import Sample, normal
from netcli.ops.arguments import normalise_axis
from netcli.ops.declare import composite, primitive
from netcli.ops.gather_scatter import positions
from netcli.ops.promotion import promote
from netcli.ops.shapes import move_axis
from netcli.ops.slicing import pad_or_crop


def row_sizes(x: Node, *others: Node) -> tuple[int, int]:
    """Return the `Routine` sizes for one task per row: the number of rows, and their length."""
    return x.size // x.shape[-1], x.shape[-1]


def _shift_right(x: Node, first: float) -> Node:
    """Shift `x` one place along its last axis, filling with `first`."""
    return pad_or_crop(x, [(0, 0)] * (x.ndim - 1) + [(1, -1)], first) if x.size else x


def _sum_row(row: int, result: Any, x: Any, length: int) -> None:
    total = x[row * length] + 0  # the integer widens float32, so that it adds in float64
    result[row * length] = total
    for i in range(row * length + 1, (row + 1) * length):
        total += x[i]
        result[i] = total


@primitive(
    reference=lambda x: np.cumsum(x, -1, np.float64 if x.dtype.kind == "f" else None),
    form=Routine(_sum_row, row_sizes),
    pullback=lambda cotangent, result, x: [ops.flip(_running_sum(ops.flip(cotangent, -1)), -1)],
)
def _running_sum(x: Node, /) -> Node:
    return Node.of(_running_sum, [x], x.shape, x.dtype)


def _recurrence_reference(factors: Array, terms: Array) -> Array:
    result = terms.copy()
    for i in range(1, terms.shape[-1]):
        result[..., i] += factors[..., i] * result[..., i - 1]
    return result


def _recur_row(row: int, result: Any, factors: Any, terms: Any, length: int) -> None:
    result[row * length] = terms[row * length]
    for i in range(row * length + 1, (row + 1) * length):
        result[i] = factors[i] * result[i - 1] + terms[i]


def _recurrence_vjp(cotangent: Node, result: Node, factors: Node, terms: Node) -> list[Node]:
    backwards = _recurrence(_shift_right(ops.flip(factors, -1), 0), ops.flip(cotangent, -1))
    by_terms = ops.flip(backwards, -1)
    is_first = positions(result.shape[-1]) == 0  # its factor is never read
    return [ops.where(is_first, 0, by_terms * _shift_right(result, 0)), by_terms]


@primitive(
    reference=_recurrence_reference, form=Routine(_recur_row, row_sizes), pullback=_recurrence_vjp
)
def _recurrence(factors: Node, terms: Node, /) -> Node:
    """`y[i] = factors[i] * y[i - 1] + terms[i]`. Its VJP is a recurrence too, with no division."""
    if (factors.shape, factors.dtype) != (terms.shape, terms.dtype):
        raise ShapeError(
            f"a recurrence needs inputs of one shape and dtype, but got {factors} and {terms}"
        )
    return Node.of(_recurrence, [factors, terms], terms.shape, terms.dtype)


def _running_product(x: Node) -> Node:
    return _recurrence(x, ops.where(positions(x.shape[-1]) == 0, x, 0))


def _accumulate(
    name: str,
    along_rows: Callable[[Node], Node],
    identity: int,
    x: Node,
    axis: int,
    exclusive: bool,
    reverse: bool,
) -> Node:
    x = promote([x if x.ndim else x[None]], "total")[0]
    axis = normalise_axis(name, axis, x.shape)
    rows = move_axis(ops.flip(x, axis) if reverse else x, axis, -1)
    result = move_axis(along_rows(_shift_right(rows, identity) if exclusive else rows), -1, axis)
    return ops.flip(result, axis) if reverse else result


SAMPLES = (Sample(normal(19, 5)), Sample(normal(4, 3), axis=0, exclusive=True, reverse=True))


@composite(samples=SAMPLES)
def cumsum(x: Node, /, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Node:
    """The cumulative sum. `exclusive` leaves out the element itself; `reverse` runs backwards."""
    return _accumulate("cumsum", _running_sum, 0, x, axis, exclusive, reverse)


@composite(samples=SAMPLES)
def cumprod(x: Node, /, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Node:
    """The cumulative product, with the options of `cumsum`. Its gradient is correct at zeros."""
    return _accumulate("cumprod", _running_product, 1, x, axis, exclusive, reverse)
