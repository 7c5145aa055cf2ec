"""Einsum-style labels that say along which axes each primitive can be sharded.

Axes with the same label are sharded together. A label that the result lacks is summed over, and an
axis with no label cannot be sharded.
"""

from collections.abc import Hashable, Sequence

from netcli import ops
from netcli.graph import Node, Shape
from netcli.graph.forms import Elementwise, Reduction
from netcli.ops.attention import attend, attend_gradient

KEPT_COMPOSITES = (attend, attend_gradient)  # which a backend may have kernels for

Labels = Sequence[Hashable | None]  # one per axis; missing trailing labels are None


def axis_labels(node: Node) -> tuple[Labels, Sequence[Labels]]:
    """Return the labels of the result's axes, and those of each input's."""
    form, given, axes = node.op.form, node.attributes, range(node.ndim)
    if isinstance(form, Elementwise):
        return axes, [axes] * len(node.inputs)
    if isinstance(form, Reduction):
        kept = [None if axis in given["axes"] else axis for axis in axes]
        return kept, [axes if form.combine is ops.add else kept]
    if node.op in KEPT_COMPOSITES:
        return ["row"], [["row"] * (x.shape[:1] == node.shape[:1]) for x in node.inputs]
    match node.op.name, node.inputs:
        case "permute_dims", _:
            return given["axes"], [axes]
        case "broadcast_to", [x]:
            return axes, [_unbroadcast_labels(axes[node.ndim - x.ndim :], x.shape, node.shape)]
        case "_select" | "_spread", [x, *others]:
            ranges = enumerate(zip(given["ranges"], x.shape, node.shape, strict=True))
            unsliced = [i if taken == range(max(a, b)) else None for i, (taken, a, b) in ranges]
            return unsliced, [unsliced] * (1 + len(others))
        case "_unfold" | "_covers", [x]:
            before, after = range(given["axis"]), range(given["axis"] + 2 - node.ndim, 0)
            moved = [None] * (x.ndim - len(before) - len(after))
            return [*before, None, None, *after], [[*before, *moved, *after]]
        case "_batched_product", _:
            stack = axes[:-2]
            operands = [*stack, "row", "depth"], [*stack, "depth", "column"]
            return [*stack, "row", "column"], operands
        case "_conv_output" | "_conv_image", _:
            return ["image"], [["image"], []]
        case "_conv_kernel", _:
            return [], [["image"], ["image"]]
        case "_gather" | "_scatter", [_, indices]:
            table, rows = ["outer", None, "inner"], ["outer", "index", "inner"]
            chosen = ["outer" if indices.shape[0] > 1 else None, "index"]
            is_gather = node.op.name == "_gather"
            return (rows, [table, chosen]) if is_gather else (table, [rows, chosen])
        case "_running_sum" | "_recurrence" | "_order" | "_factors", [x, *others]:
            tasks = axes[: x.ndim - (2 if node.op.name == "_factors" else 1)]
            return tasks, [tasks] * (1 + len(others))
    return [], [[]] * len(node.inputs)


def _unbroadcast_labels(axes: range, small: Shape, large: Shape) -> Labels:
    return [axis if large[axis] == n else None for axis, n in zip(axes, small, strict=True)]
