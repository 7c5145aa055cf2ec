"""Tracks which arrays have the batch as their first axis.

Shapes alone cannot tell, because a feature count may equal the batch size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netcli import ops
from netcli.graph import Node, Op, ShapeError
from netcli.graph.forms import Elementwise
from netcli.graph.trees import flatten

_DIFFERENCES = (ops.subtract, ops.squared_difference)
# Composite ops that are elementwise.
_BROADCASTING = (
    *(ops.where, ops.clip, ops.squared_difference, ops.divide_no_nan, ops.pow),
    *(ops.greater, ops.greater_equal, ops.less_equal, ops.not_equal),
)


class BatchSize(int):
    """An int that is known to be the batch size, as in `random_normal([batch, 16])`."""


@dataclass
class BatchAxis:
    """The batch size, and the nodes (`rows`) whose first axis is the batch."""

    size: BatchSize
    rows: set[Node] = field(default_factory=set)
    target_rows: set[Node] = field(default_factory=set)  # those computed only from targets

    def is_batched(self, value: object) -> bool:
        return isinstance(value, Node) and value in self.rows

    def shape_of(self, x: Node) -> tuple[int, ...]:
        return (self.size, *x.shape[1:]) if x in self.rows else x.shape

    def track(self, result: Any, arguments: Iterable[Any]) -> None:
        """Record which arrays of an op's `result` have the batch as their first axis."""
        given = flatten(list(arguments))[0]
        sources = [x for x in given if self.is_batched(x)]
        lengths = [x for x in given if isinstance(x, int)]
        is_created_with_batch = bool(lengths) and isinstance(lengths[0], BatchSize)
        for x in flatten(result)[0]:
            if not isinstance(x, Node) or x.shape[:1] != (self.size,):
                continue
            if (is_created_with_batch and not sources) or (
                sources and self._keeps_its_first_axis(x)
            ):
                self.rows.add(x)
                if sources and self.target_rows.issuperset(sources):
                    self.target_rows.add(x)

    def check_broadcasting(self, op: Op[Any], operands: Sequence[Any]) -> None:
        """Raise `ShapeError` for broadcasting that is legal but almost surely unintended.

        It would pair every row with every other, or compare a prediction with the wrong target.
        """
        arrays = [x for x in operands if self.is_batched(x)]
        shapes = " and ".join(str(x.shape) for x in arrays)
        broadcasts = isinstance(op.form, Elementwise) or op in _BROADCASTING
        if broadcasts and len({x.ndim for x in arrays}) > 1:
            raise ShapeError(
                f"the shapes {shapes} would be broadcast across the batch; match them by "
                "indexing, as in `a[:, 0]` or `b[:, None]`, or pair all rows with `b[None]`"
            )
        differ = len({x.shape for x in arrays}) > 1
        if op in _DIFFERENCES and differ and not self.target_rows.isdisjoint(arrays):
            raise ShapeError(
                f"the shapes {shapes} differ, so the target would be broadcast; "
                "if that is intended, use broadcast_to"
            )

    def _keeps_its_first_axis(self, x: Node) -> bool:
        match x:
            case Node(ops.permute_dims | ops.transpose, [source], {"axes": axes}):
                return bool(axes) and axes[0] % source.ndim == 0
            case Node(ops.matrix_transpose, [source]):
                return source.ndim > 2
            case Node(ops.matmul, [left, _], {"transpose_a": is_transposed}):
                return x.ndim > 2 or (left in self.rows and not is_transposed)
            case Node(ops.slice, _, {"index": index}):
                return not isinstance(index[0] if isinstance(index, tuple) else index, int)
            case Node(_, [source, *_], {"axis": axis}) if x.ndim < source.ndim and axis is not None:
                return bool((np.array(axis) % source.ndim).all())
        return True
