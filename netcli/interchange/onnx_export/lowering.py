"""Lowers netcli's nodes to ONNX operators, one rule at a time."""

from netcli.graph import Node, constant, uniform, variable
from netcli.graph.forms import Loop, Part, Reduction
from netcli.interchange.onnx_export import arrays, elementwise, routines, windows  # noqa: F401
from netcli.interchange.onnx_export.operators import RULES, operator


def is_initialiser(node: Node) -> bool:
    """Return whether `node` is stored as an array. A larger `uniform` may depend on the batch."""
    return node.op is constant or (node.op is uniform and (node.size == 1 or node.shape == (0,)))


def is_lowered(node: Node) -> bool:
    return (
        is_initialiser(node)
        or node.op in (variable, operator)
        or isinstance(node.op.form, Loop | Part)
    )


def lower(node: Node) -> Node | None:
    """Return an equivalent node that is one step closer to ONNX, or None if no rule applies."""
    if node.op is not uniform and any(x.size == 0 for x in (node, *node.inputs)):
        if node.size and node.expansion is not None:
            return node.expansion
        if isinstance(node.op.form, Reduction):
            return uniform(node.op.form.identity(node.dtype), node.shape, node.dtype)
        return uniform(0, node.shape, node.dtype)
    rule = RULES.get(node.op.name)
    if rule and (result := rule(node, *node.inputs, **node.attributes)) is not None:
        return result
    return elementwise.from_kernel(node) if node.expansion is None else node.expansion
