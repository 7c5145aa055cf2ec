"""Type promotion and broadcasting."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

from netcli import ops
from netcli.graph import DType, Node, Shape, ShapeError, as_node, default_float

Operands = Literal["number", "total", "float", "bool", "any"]


def typed_nodes(values: Sequence[Any]) -> list[Node]:
    """Return the `values` that have a dtype of their own, as nodes."""
    return [as_node(x) for x in values if isinstance(x, Node | np.ndarray | np.generic)]


def as_nodes(values: Sequence[Any]) -> list[Node]:
    """Convert `values` to nodes. Python numbers take their dtype from the arrays among them."""
    typed = typed_nodes(values)
    return [as_node(value, typed) for value in values]


def promote(nodes: Sequence[Node], operands: Operands = "any") -> list[Node]:
    """Cast `nodes` to one dtype. Unlike in NumPy, an integer never widens a float.

    With `operands="number"`, bools and bytes become int64. With `"total"`, which is for sums, all
    integers do.
    """
    floats = [node.dtype for node in nodes if node.is_float]
    if len(floats) == len(nodes) and len(set(floats)) == 1 and operands != "bool":
        return list(nodes)  # as for most of a graph
    dtype: DType = np.result_type(*(floats or [node.dtype for node in nodes]))
    if operands == "bool":
        dtype = np.dtype(bool)
    elif operands == "float" and not floats:
        dtype = default_float()
    elif (operands == "number" and dtype.itemsize == 1) or (operands == "total" and not floats):
        dtype = np.dtype(np.int64)
    return [node if node.dtype == dtype else ops.astype(node, dtype) for node in nodes]


def common_shape(name: str, *shapes: Shape) -> Shape:
    """Return the broadcast of `shapes`. NumPy's own function fails on very large shapes."""
    lengths = [set(axis) - {1} for axis in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(each) > 1 for each in lengths):
        raise ShapeError(f"{name} cannot broadcast {' with '.join(map(str, shapes))}")
    return tuple(max(each, default=1) for each in reversed(lengths))


def broadcast(name: str, nodes: Sequence[Node]) -> list[Node]:
    """Broadcast `nodes` to one shape. `name` is the op to name in an error."""
    shapes = [node.shape for node in nodes]
    if len(set(shapes)) == 1:
        return list(nodes)
    shape = common_shape(name, *shapes)
    return [node if node.shape == shape else ops.broadcast_to(node, shape) for node in nodes]


def as_float(x: Node) -> Node:
    return promote([x], "float")[0]
