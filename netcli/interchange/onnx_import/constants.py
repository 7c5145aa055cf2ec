"""Constant folding. Shapes are static, so values computed from them are known at import."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from netcli.graph import Array, Node, ShapeError, constant, topological, uniform, variable
from netcli.graph.traversal import sources_of
from netcli.ops.arguments import MAX_STATIC_INDICES

MAX_FOLDED_ELEMENTS = 64  # elements: enough for a shape. The compiler decides about the rest.


class NotStatic(ShapeError):
    """A value that decides a shape or a setting depends on these run-time `variables`."""

    def __init__(self, variables: list[Node]) -> None:
        super().__init__("it takes a shape or a setting from the data, but netcli's are static")
        self.variables = variables


def static_value(node: Node) -> Array:
    """Evaluate `node` at import time. Raise `NotStatic` if it depends on run-time data."""
    order = topological([node], sources_of)
    if unknown := [x for x in order if x.op is variable or x.is_tuple]:
        raise NotStatic(unknown)
    if sum(x.size for x in order) > MAX_STATIC_INDICES:
        raise ShapeError(
            f"a shape or a setting is made from at most {MAX_STATIC_INDICES:,} numbers"
        )
    values: dict[Node, Array] = {}
    for x in order:
        values[x] = _value_of(x, [values[source] for source in sources_of(x)])
    return values[node]


def fold_constant(output: Any, inputs: Sequence[Any]) -> Any:
    """Fold a small output of constant inputs, which keeps later `static_value` calls cheap."""
    is_small = isinstance(output, Node) and output.size <= MAX_FOLDED_ELEMENTS
    if is_small and all(x.op in (uniform, constant) for x in inputs if isinstance(x, Node)):
        with suppress(ShapeError):  # a subgraph or a sequence may bring in the data
            return constant(static_value(output))
    return output


def _value_of(node: Node, inputs: Sequence[Array]) -> Array:
    if node.op in (uniform, constant):
        return np.broadcast_to(np.asarray(node.attributes["value"], node.dtype), node.shape)
    if node.op.reference is None:
        return inputs[0]  # a composite is its expansion
    with np.errstate(all="ignore"):
        return np.asarray(node.op.reference(*inputs, **node.attributes), node.dtype)
