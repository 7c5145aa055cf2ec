"""Splits a formula's loss by row, so that rows can be weighted and each is scored exactly once."""

from netcli import ops
from netcli.graph import Node, topological, variable
from netcli.model.batch_axis import BatchAxis


def loss_per_row(loss: Node, axis: BatchAxis) -> Node:
    """Return per-row losses whose mean is the mean of `loss`.

    A loss that cannot be split, such as the square root of a mean, stays a scalar.
    """
    return _split(ops.mean(loss), axis, _varying(loss))


def _varying(value: Node) -> set[Node]:
    """Return the nodes that differ from batch to batch."""
    varying: set[Node] = set()
    for node in topological([value]):
        is_data = node.op is variable and not node.attributes["name"].startswith("weights/")
        if is_data or not varying.isdisjoint(node.inputs):
            varying.add(node)
    return varying


def _split(total: Node, axis: BatchAxis, varying: set[Node]) -> Node:
    match total:
        case Node(ops.mean | ops.sum, [x]) if x.size == 1 and x not in axis.rows:
            return _split(x, axis, varying) if not x.ndim else total
        case Node(ops.mean | ops.sum, [x]) if x in axis.rows:
            rows = _reapply(total, ops.reshape(x, (x.shape[0], -1)), 1)
            return rows * x.shape[0] if total.op is ops.sum else rows
        case Node(ops.add | ops.subtract | ops.negative, terms):
            return _reapply(total, *(_split(term, axis, varying) for term in terms))
        case Node(ops.multiply | ops.divide, [term, factor]) if factor not in varying:
            return _reapply(total, _split(term, axis, varying), factor)
        case Node(ops.multiply, [factor, term]) if factor not in varying:
            return factor * _split(term, axis, varying)
    return total


def _reapply(node: Node, *arguments: object) -> Node:
    """Apply the op of `node` to other arguments."""
    result: Node = node.op(*arguments)
    return result
