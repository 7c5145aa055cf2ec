"""Applies the rewrites for numerical stability, whose rules are in `ops/stable_forms.py`."""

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
    """Turn the stabilising rewrites on or off for the formulas built inside a `with` block."""
    return set_context(_is_on, is_on)


def is_stabilising() -> bool:
    return _is_on.get()


def hide_if_disabled(node: Node) -> Node:
    """Return `node`, with opaque inputs if a rule matches it while stabilising is off.

    The choice is thus recorded in the graph, and still holds when the graph is rewritten later.
    """
    if is_stabilising() or stabilise(node) is None:
        return node
    return node.with_inputs([internal["_opaque"](x) for x in node.inputs])


def stabilised(outputs: Sequence[Node]) -> list[Node]:
    """Return `outputs` with the stabilising rules applied."""
    return rewrite(outputs, _rule)


def is_transparent(node: Node) -> bool:
    """Return whether `node` is a composite that is differentiated through its expansion."""
    return node.expansion is not None and node.op.differentiable and not node.op.pullback


def _rule(node: Node) -> Node | None:
    if (stable := stabilise(node)) is not None:
        return stable
    return node.expansion if is_transparent(node) and _contains_pattern(node) else None


def _contains_pattern(composite: Node) -> bool:
    """Return whether a stabilising rule matches a node inside the composite's expansion."""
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
