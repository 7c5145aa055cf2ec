"""Reverse-mode autodiff. A gradient is made of ordinary nodes, so it is differentiable too."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from netcli.graph.leaves import uniform
from netcli.graph.node import Node, ShapeError, made_by
from netcli.graph.stability import is_transparent, stabilise
from netcli.graph.traversal import topological


def gradients(
    outputs: Sequence[Node], wrt: Sequence[Node], cotangents: Sequence[Node] | None = None
) -> list[Node]:
    """Return the vector-Jacobian product of `outputs` and `cotangents` for each of `wrt`.

    Cotangents default to ones. Each of `wrt` should be a variable or a `distinct` node: any other
    node is shared with every equal one, and a stabilising rewrite may bypass it.
    """
    if cotangents is None:
        cotangents = [uniform(1, output.shape, output.dtype) for output in outputs]
    varying, oldest = set(wrt), min((x.serial for x in wrt), default=0)

    @functools.cache
    def surrogate(node: Node) -> Node | None:
        """Return the stable form or the expansion to differentiate in place of `node`, if any."""
        with made_by(node.origin):
            stable = stabilise(node)
        return node.expansion if stable is None and is_transparent(node) else stable

    def sources(node: Node) -> Sequence[Node]:
        if node.serial <= oldest:  # it was made too early to depend on any of `wrt`
            return []
        other = surrogate(node)
        return [other] if other is not None else node.inputs if node.op.pullback else []

    order = topological(outputs, sources)
    for node in order:
        if _has_gradient(node) and not varying.isdisjoint(sources(node)):
            varying.add(node)

    totals: dict[Node, Any] = {}  # a tuple's cotangent is a dict by element number

    def accumulate(node: Node, cotangent: Any) -> None:
        if cotangent is None or node not in varying or not _has_gradient(node):
            return
        if node.is_tuple:
            totals[node] = totals.get(node, {}) | cotangent
        elif (cotangent.shape, cotangent.dtype) != (node.shape, node.dtype):
            raise ShapeError(f"the cotangent {cotangent} does not match its value, {node}")
        else:
            totals[node] = totals[node] + cotangent if node in totals else cotangent

    for output, cotangent in zip(outputs, cotangents, strict=True):
        accumulate(output, cotangent)
    owners: dict[Node, Node] = {}  # the composite whose expansion each node belongs to
    for node in reversed(order):
        if node not in totals or varying.isdisjoint(sources(node)):
            continue
        owner = owners.get(node, node)
        newest = max((x.serial for x in owner.inputs), default=0)
        owners |= {x: owner for x in sources(node) if x.serial > newest}
        with made_by(replace(node.origin, work=f"the gradient of `{owner.op.name}`")):
            input_cotangents: Sequence[Any] = [totals[node]]
            if surrogate(node) is None and node.op.pullback:
                input_cotangents = node.op.pullback(
                    totals[node], node, *node.inputs, **node.attributes
                )
            for source, contribution in zip(sources(node), input_cotangents, strict=True):
                accumulate(source, contribution)
    return [totals[x] if x in totals else uniform(0, x.shape, x.dtype) for x in wrt]


def _has_gradient(node: Node) -> bool:
    return node.is_float or node.is_tuple
