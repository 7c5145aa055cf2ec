"""Where formulas that overflow or cancel are exchanged for stable ones. `ops` has the rules."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from netcli.graph.node import Node, made_by
from netcli.graph.op import internal
from netcli.graph.traversal import Rules, rewrite, topological

DEEPEST_PATTERN = 2  # nodes beneath its top that a rule looks through

stabilise = Rules()

_is_on = ContextVar("stabilising", default=True)


@contextmanager
def stabilising(is_on: bool) -> Iterator[None]:
    """Switch the stabilising rewrites for whatever is differentiated or compiled inside."""
    token = _is_on.set(is_on)
    try:
        yield
    finally:
        _is_on.reset(token)


def is_stabilising() -> bool:
    return _is_on.get()


def stabilised(outputs: Sequence[Node]) -> list[Node]:
    """The same values, in their stable forms."""
    return rewrite(outputs, _rule) if is_stabilising() else list(outputs)


def _rule(node: Node) -> Node | None:
    if (stable := stabilise(node)) is not None:
        return stable
    return node.expansion if _hides_a_pattern(node) else None


def _hides_a_pattern(composite: Node) -> bool:
    """Whether its definition needs stabilising. One with its own derivative is stable already."""
    edge = set(composite.inputs)

    def inside(node: Node) -> Sequence[Node]:
        if node in edge or (node is composite and node.op.pullback):
            return ()
        return node.inputs if node.expansion is None or node.op.pullback else [node.expansion]

    if composite.expansion is None:
        return False
    return any(stabilise(x) is not None for x in topological([composite], inside) if x not in edge)


def stable_form(node: Node, kept: Collection[Node]) -> Node | None:
    """What to differentiate in place of `node`, without bypassing any node that is `kept`."""
    if not is_stabilising() or stabilise(node) is None:
        return None

    def guarded(node: Node, depth: int) -> Node:
        inputs = [
            internal["_opaque"](x, 0) if x in kept and x.inputs else guarded(x, depth - 1)
            for x in (node.inputs if depth else ())
        ]
        return node.with_inputs(inputs) if depth else node

    with made_by(node.origin):
        return stabilise(guarded(node, DEEPEST_PATTERN))
