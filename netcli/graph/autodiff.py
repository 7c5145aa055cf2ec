"""Reverse-mode differentiation. A gradient is ordinary graph, so it can be differentiated again."""

from collections.abc import Sequence

from netcli.graph.leaves import uniform
from netcli.graph.node import Node, ShapeError, made_by
from netcli.graph.traversal import topological


def gradients(
    outputs: Sequence[Node], wrt: Sequence[Node], cotangents: Sequence[Node] | None = None
) -> list[Node]:
    """The gradient of the sum of `outputs`, each weighted by its cotangent, for each of `wrt`."""
    if cotangents is None:
        cotangents = [uniform(1, output.shape, output.dtype) for output in outputs]
    order = topological(outputs, _sources)
    varying = set(wrt)
    for node in order:
        if node.is_float and not varying.isdisjoint(_sources(node)):
            varying.add(node)

    totals: dict[Node, Node] = {}

    def receive(node: Node, cotangent: Node | None) -> None:
        if cotangent is None or node not in varying or not node.is_float:
            return
        if (cotangent.shape, cotangent.dtype) != (node.shape, node.dtype):
            raise ShapeError(f"the cotangent {cotangent} does not match its value, {node}")
        totals[node] = totals[node] + cotangent if node in totals else cotangent

    for output, cotangent in zip(outputs, cotangents, strict=True):
        receive(output, cotangent)
    for node in reversed(order):
        sources = _sources(node)
        if node in totals and not varying.isdisjoint(sources):
            with made_by(node.origin):
                for source, share in zip(sources, _pull_back(node, totals[node]), strict=True):
                    receive(source, share)
    return [totals[x] if x in totals else uniform(0, x.shape, x.dtype) for x in wrt]


def _sources(node: Node) -> Sequence[Node]:
    """The nodes that `node` passes gradient to."""
    if node.op.pullback:
        return node.inputs
    return [node.expansion] if node.expansion is not None and node.op.differentiable else []


def _pull_back(node: Node, cotangent: Node) -> Sequence[Node | None]:
    if node.op.pullback is None:
        return [cotangent]  # a composite is its expansion
    return node.op.pullback(cotangent, node, *node.inputs, **node.attributes)
