"""Rewrite rules for formulas that overflow or cancel. Gradients follow the stable form too."""

from netcli import ops
from netcli.graph import Node, uniform
from netcli.graph.stability import stabilise


def _is_one(node: Node, sign: int = 1) -> bool:
    while node.op in (ops.ones, ops.ones_like, ops.broadcast_to):
        node = node.inputs[0] if node.expansion is None else node.expansion
    return node.op is uniform and node.attributes["value"] == sign


def _is_softmax(node: Node) -> bool:
    """Return whether `node` is a softmax, possibly broadcast, reshaped or cast."""
    while node.op in _ADAPTERS:
        node = node.inputs[0]
    return node.op is ops.softmax


_ADAPTERS = (ops.broadcast_to, ops.reshape, ops.astype)


@stabilise.rule(example=lambda x: ops.log(ops.sigmoid(x)))
def log_of_sigmoid(node: Node) -> Node | None:
    """A small probability rounds to zero, and its logarithm is then infinite."""
    match node:
        case Node(ops.log, [Node(ops.sigmoid, [x])]):
            return -ops.softplus(-x)
    return None


@stabilise.rule(example=lambda x: ops.log(ops.softmax(x, axis=0)))
def log_of_softmax(node: Node) -> Node | None:
    """A small softmax probability rounds to zero, and its logarithm is then infinite."""
    match node:
        case Node(ops.log, [Node(ops.softmax, [logits], {"axis": axis})]):
            return ops.log_softmax(logits, axis=axis)
    return None


@stabilise.rule(example=lambda x: ops.log(ops.broadcast_to(ops.softmax(x), (2, 4, 6))))
def log_of_adapted_softmax(node: Node) -> Node | None:
    """Move the logarithm inside a broadcast, reshape or cast, so that `log_of_softmax` applies."""
    match node:
        case Node(ops.log, [x]) if x.op in _ADAPTERS and _is_softmax(x) and x.inputs[0].is_float:
            return x.with_inputs([ops.log(x.inputs[0])])
    return None


@stabilise.rule(example=lambda x: ops.log(2 * ops.softmax(x)))
def log_of_scaled_softmax(node: Node) -> Node | None:
    """Split the logarithm of a weighted softmax into a sum, so that `log_of_softmax` applies."""
    match node:
        case Node(ops.log, [Node(ops.multiply, [a, b])]) if _is_softmax(a) or _is_softmax(b):
            return ops.log(a) + ops.log(b)
    return None


@stabilise.rule(example=lambda x: ops.log(1 + x * x))
def log_of_one_plus(node: Node) -> Node | None:
    """`1 + x` rounds away a small `x`."""
    match node:
        case Node(ops.log, [Node(ops.add, [a, b])]) if _is_one(a) or _is_one(b):
            return ops.log1p(b if _is_one(a) else a)
    return None


@stabilise.rule(example=lambda x: ops.log(1 - ops.tanh(x)))
def log_of_one_minus(node: Node) -> Node | None:
    """`1 - x` rounds away a small `x`."""
    match node:
        case Node(ops.log, [Node(ops.subtract, [one, x])]) if _is_one(one):
            return ops.log1p(-x)
    return None


@stabilise.rule(example=lambda x: ops.exp(x) - 1)
def exp_minus_one(node: Node) -> Node | None:
    """Near 0, `exp(x) - 1` loses its digits to cancellation."""
    match node:
        case Node(ops.subtract, [Node(ops.exp, [x]), one]) if _is_one(one):
            return ops.expm1(x)
        case Node(ops.add, [Node(ops.exp, [x]), other] | [other, Node(ops.exp, [x])]) if _is_one(
            other, -1
        ):
            return ops.expm1(x)
    return None


@stabilise.rule(example=lambda x: 1 - ops.sigmoid(x))
def one_minus_sigmoid(node: Node) -> Node | None:
    """A large probability rounds to 1, and its complement is then 0."""
    match node:
        case Node(ops.subtract, [one, Node(ops.sigmoid, [x])]) if _is_one(one):
            return ops.sigmoid(-x)
    return None


@stabilise.rule(example=lambda x: ops.log1p(ops.exp(x)))
def log1p_of_exp(node: Node) -> Node | None:
    """The exponential overflows long before the result does."""
    match node:
        case Node(ops.log1p, [Node(ops.exp, [x])]):
            return ops.softplus(x)
    return None


@stabilise.rule(example=lambda x: ops.log1p(-ops.sigmoid(x)))
def log1p_of_minus_sigmoid(node: Node) -> Node | None:
    """For a large `x`, `1 - sigmoid(x)` rounds to 0, and its logarithm is then infinite."""
    match node:
        case Node(ops.log1p, [Node(ops.negative, [Node(ops.sigmoid, [x])])]):
            return -ops.softplus(x)
    return None


@stabilise.rule(example=lambda x: ops.negative(-x))
def double_negation(node: Node) -> Node | None:
    """Other rules produce `-(-x)`, which would stop further rules from matching."""
    match node:
        case Node(ops.negative, [Node(ops.negative, [x])]):
            return x
    return None
