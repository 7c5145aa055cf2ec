"""What keeps a loop's derivative cheap: values saved on the way forward, and sums put off."""

from collections.abc import Callable, Sequence

from netcli import ops
from netcli.graph import Node, topological, uniform
from netcli.graph.forms import Elementwise, Part, Reduction, Routine, Tuned
from netcli.graph.stability import is_transparent
from netcli.ops.linear_algebra import batched_product

Stack = Callable[[Node], Node]  # a value in the body, to its values in every iteration


def _inputs_and_expansion(node: Node) -> list[Node]:
    return [*node.inputs, *([] if node.expansion is None else [node.expansion])]


def _is_expensive(node: Node) -> bool:
    if node.expansion is not None:
        boundary = set(node.inputs)
        inside = topological([node.expansion], lambda x: () if x in boundary else x.inputs)
        return any(_is_expensive(x) for x in inside if x not in boundary)
    form = node.op.form
    is_expensive = isinstance(form, Elementwise) and form.expensive
    return is_expensive or isinstance(form, Tuned | Reduction | Routine | Part)


def find_residuals(forward: Sequence[Node], backward: Sequence[Node]) -> list[Node]:
    """The values of the forward pass that the backward one reads, and would be dear to repeat."""
    expensive = {x for x in topological(forward, _inputs_and_expansion) if _is_expensive(x)}
    return [
        x
        for x in topological(backward, lambda x: () if x in expensive else x.inputs)
        if x in expensive
    ]


def _expand(node: Node) -> Node:
    """A composite with a derivative of its own stays, for the sake of higher ones."""
    while is_transparent(node) and node.expansion is not None:
        node = node.expansion
    return node


def stack_iterations(node: Node, stack: Stack, length: int) -> Node:
    """Views are taken of the whole stack, so that one array serves all who read it."""
    view = _expand(node)
    if view.op is ops.reshape:
        return ops.reshape(stack_iterations(view.inputs[0], stack, length), (length, *node.shape))
    if view.op is ops.permute_dims:
        axes = [0, *(axis + 1 for axis in view.attributes["axes"])]
        return ops.permute_dims(stack_iterations(view.inputs[0], stack, length), axes)
    return stack(view)


def sum_after_loop(term: Node, stack: Stack, length: int) -> Node | None:
    """The sum of `term` over the iterations, if it is a product or a sum that can take them in.

    A weight's gradient is then one large product after the loop, whose rows stay independent.
    """
    node = _expand(term)
    if node.op is uniform:
        return node * length if node.is_float else node
    if node.op in (ops.add, ops.reshape, ops.permute_dims):
        sums = [sum_after_loop(x, stack, length) for x in node.inputs]
        found = [x for x in sums if x is not None]
        return node.with_inputs(found) if len(found) == len(sums) else None
    if node.op is batched_product and node.ndim == 2:
        left, right = (
            stack_iterations(x, stack, length) for x in (node.inputs[0].T, node.inputs[1])
        )
        left, right = (ops.reshape(x, (length * x.shape[1], x.shape[2])) for x in (left, right))
        return batched_product(left.T, right)
    if isinstance(node.op.form, Reduction) and node.op.form.combine is ops.add:
        axes = [0, *(axis + 1 for axis in node.attributes["axes"])]
        return ops.reshape(
            ops.sum(stack_iterations(node.inputs[0], stack, length), axes), node.shape
        )
    return None
