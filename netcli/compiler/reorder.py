"""Rewrites that swap ops. They run before differentiation, so the backward pass shrinks too."""

from netcli import ops
from netcli.graph import Node, Rules

reorder = Rules()


@reorder.rule(example=lambda x: ops.max_pool2d(ops.relu(ops.reshape(x, (1, 4, 6, 1))), 2))
def pool_before_relu(node: Node) -> Node | None:
    """Pool first. Value and gradient are equal, and the backward pass skips the large image."""
    match node:
        case Node(ops.max_pool2d, [Node(ops.relu, [x])]):
            return ops.relu(node.with_inputs([x]))
    return None
