"""Ops that take their positions from another array."""

from collections.abc import Sequence

import numpy as np

from netcli import ops
from netcli.graph import Array, DType, Node, ShapeError
from netcli.graph.forms import Read, View
from netcli.graph.index import Index, Lookup, ravel
from netcli.ops.arguments import replaced
from netcli.ops.declare import Exact, primitive


class IndexFault(IndexError):
    """An index that was only known as the program ran lay outside its axis."""


def _gather_meaning(x: Array, indices: Array, axis: int) -> Array:
    if np.any((indices < 0) | (indices >= x.shape[axis])):
        raise IndexFault(f"an index lies outside an axis of length {x.shape[axis]}")
    return np.take(x, indices, axis)


def _gather_source(at: Sequence[Index], x: Node, indices: Node, axis: int) -> Read:
    stop = axis + indices.ndim
    found = Lookup(indices, ravel(at[axis:stop], indices.shape), x.shape[axis])
    return Read(x, [*at[:axis], Index.of(found), *at[stop:]])


@primitive(meaning=_gather_meaning, form=View(_gather_source))
def _gather(x: Node, indices: Exact, /, axis: int) -> Node:
    return Node.of(
        _gather, [x, indices], replaced(x.shape, axis, *indices.shape), x.dtype, axis=axis
    )


def gather(name: str, x: Node, indices: Node, axis: int = 0) -> Node:
    """The slices of `x` at `indices` along `axis`. A negative index is a fault."""
    if indices.dtype.kind not in "iu":
        raise ShapeError(f"{name} needs integer indices, but got {indices.dtype}")
    if x.shape[axis] == 0 and indices.size:
        raise ShapeError(f"{name} cannot look along an empty axis of the shape {x.shape}")
    return _gather(x, indices, axis)


@primitive(
    meaning=lambda length, dtype: np.arange(length, dtype=dtype),
    form=View(lambda at, length, dtype: at[0]),
)
def _positions(length: int, dtype: DType) -> Node:
    return Node.of(_positions, [], (length,), dtype, length=length, dtype=dtype)


def positions(length: int, axis: int = 0, ndim: int = 1, dtype: type = np.int64) -> Node:
    """0, 1, 2... along `axis` of an array whose other axes have length 1."""
    return ops.reshape(_positions(length, np.dtype(dtype)), replaced([1] * ndim, axis, length))


def is_class(name: str, indices: Node, classes: int) -> Node:
    """A new last axis that is true at each index. An index that is no class is a fault."""
    choices = positions(classes, dtype=np.int32)
    return ops.expand_dims(gather(name, choices, indices), -1) == choices
