"""Where formulas that overflow or cancel are exchanged for stable ones. `ops` has the rules."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar

from netcli.graph.context import set_context
from netcli.graph.node import Node
from netcli.graph.op import internal
from netcli.graph.traversal import Rules, rewrite, topological

stabilise = Rules()

_is_on = ContextVar("stabilising", default=True)


def stabilising(is_on: bool) -> AbstractContextManager[None]:
    """Switch the stabilising rewrites for the formulas that are built inside."""
    return set_context(_is_on, is_on)


def is_stabilising() -> bool:
    return _is_on.get()


def hide_if_disabled(node: Node) -> Node:
    """A new node, hidden from the rules if they are off. So the switch travels with the graph."""
    if is_stabilising() or stabilise(node) is None:
        return node
    return node.with_inputs([internal["_opaque"](x) for x in node.inputs])


def stabilised(outputs: Sequence[Node]) -> list[Node]:
    """The same values, in their stable forms."""
    return rewrite(outputs, _rule)


def is_transparent(node: Node) -> bool:
    """Whether `node` is a composite that is differentiated by its definition."""
    return node.expansion is not None and node.op.differentiable and not node.op.pullback


def _rule(node: Node) -> Node | None:
    if (stable := stabilise(node)) is not None:
        return stable
    return node.expansion if is_transparent(node) and _contains_pattern(node) else None


def _contains_pattern(composite: Node) -> bool:
    boundary = set(composite.inputs)

    def inside(node: Node) -> Sequence[Node]:
        if node in boundary:
            return ()
        return (
            [node.expansion] if node.expansion is not None and is_transparent(node) else node.inputs
        )

    return any(
        stabilise(x) is not None for x in topological([composite], inside) if x not in boundary
    )
