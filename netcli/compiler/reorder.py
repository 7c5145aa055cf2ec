"""Rewrites that swap ops to shrink the backward pass too. They run before differentiation."""

from netcli import ops
from netcli.graph import Node, Rules

reorder = Rules()


@reorder.rule(example=lambda x: ops.max_pool2d(ops.relu(ops.reshape(x, (1, 4, 6, 1))), 2))
def pool_before_relu(node: Node) -> Node | None:
    """The value and gradient are the same, and the backward pass never reads the large image."""
    match node:
        case Node(ops.max_pool2d, [Node(ops.relu, [x])]):
            return ops.relu(node.with_inputs([x]))
    return None
