"""Reverse-mode differentiation. A gradient is ordinary graph, so it can be differentiated again."""

import functools
from collections.abc import Sequence
from typing import Any

from netcli.graph.leaves import uniform
from netcli.graph.node import Node, ShapeError, made_by
from netcli.graph.stability import stable_form
from netcli.graph.traversal import topological


def gradients(
    outputs: Sequence[Node], wrt: Sequence[Node], cotangents: Sequence[Node] | None = None
) -> list[Node]:
    """The gradient of the sum of `outputs`, each weighted by its cotangent, for each of `wrt`."""
    if cotangents is None:
        cotangents = [uniform(1, output.shape, output.dtype) for output in outputs]
    varying, wanted = set(wrt), frozenset(wrt)

    @functools.cache
    def stand_in(node: Node) -> Node | None:
        """An equal node that is differentiated instead: a stable form, or a composite's body."""
        if (stable := stable_form(node, wanted)) is not None:
            return stable
        return node.expansion if node.op.differentiable and not node.op.pullback else None

    def sources(node: Node) -> Sequence[Node]:
        other = stand_in(node)
        return [other] if other is not None else node.inputs if node.op.pullback else []

    order = topological(outputs, sources)
    for node in order:
        if _has_gradient(node) and not varying.isdisjoint(sources(node)):
            varying.add(node)

    totals: dict[Node, Any] = {}  # a tuple's cotangent is a dict of those of its parts

    def receive(node: Node, cotangent: Any) -> None:
        if cotangent is None or node not in varying or not _has_gradient(node):
            return
        if node.is_tuple:
            totals[node] = totals.get(node, {}) | cotangent
        elif (cotangent.shape, cotangent.dtype) != (node.shape, node.dtype):
            raise ShapeError(f"the cotangent {cotangent} does not match its value, {node}")
        else:
            totals[node] = totals[node] + cotangent if node in totals else cotangent

    for output, cotangent in zip(outputs, cotangents, strict=True):
        receive(output, cotangent)
    for node in reversed(order):
        if node not in totals or varying.isdisjoint(sources(node)):
            continue
        with made_by(node.origin):
            shares: Sequence[Any] = [totals[node]]
            if stand_in(node) is None and node.op.pullback:
                shares = node.op.pullback(totals[node], node, *node.inputs, **node.attributes)
            for source, share in zip(sources(node), shares, strict=True):
                receive(source, share)
    return [totals[x] if x in totals else uniform(0, x.shape, x.dtype) for x in wrt]


def _has_gradient(node: Node) -> bool:
    return node.is_float or node.is_tuple
