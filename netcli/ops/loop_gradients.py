"""Optimisations of a loop's VJP: saving forward values, and summing gradients after the loop."""

from collections.abc import Callable, Sequence

from netcli import ops
from netcli.graph import Node, topological, uniform
from netcli.graph.forms import Elementwise, Part, Reduction, Routine, Tuned
from netcli.graph.stability import is_transparent
from netcli.ops.linear_algebra import batched_product

Stack = Callable[[Node], Node]  # stacks a value of the body over all iterations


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
    """Return the forward values that the backward pass reads and are expensive to recompute."""
    expensive = {x for x in topological(forward, _inputs_and_expansion) if _is_expensive(x)}
    return [
        x
        for x in topological(backward, lambda x: () if x in expensive else x.inputs)
        if x in expensive
    ]


def _expand(node: Node) -> Node:
    """Expand a composite, unless it has its own VJP, which higher derivatives will need."""
    while is_transparent(node) and node.expansion is not None:
        node = node.expansion
    return node


def stack_iterations(node: Node, stack: Stack, length: int) -> Node:
    """Stack `node` over the iterations. Views are applied after stacking, to share one array."""
    view = _expand(node)
    if view.op is ops.reshape:
        return ops.reshape(stack_iterations(view.inputs[0], stack, length), (length, *node.shape))
    if view.op is ops.permute_dims:
        axes = [0, *(axis + 1 for axis in view.attributes["axes"])]
        return ops.permute_dims(stack_iterations(view.inputs[0], stack, length), axes)
    return stack(view)


def sum_after_loop(term: Node, stack: Stack, length: int) -> Node | None:
    """Return the sum of `term` over the iterations as one matmul or reduction, or else None.

    A weight's gradient is then one large product after the loop, and the batch's rows stay
    independent inside it.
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
        # The iterations first, which keeps the batch's rows apart for longest.
        total = ops.sum(stack_iterations(node.inputs[0], stack, length), 0, keepdims=True)
        axes = [axis + 1 for axis in node.attributes["axes"]]
        return ops.reshape(ops.sum(total, axes, keepdims=True), node.shape)
    return None
